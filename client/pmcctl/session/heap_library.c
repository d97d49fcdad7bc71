#include "pmcctl/session/heap_library.h"

#include <fcntl.h>
#include <gelf.h>

#include "base/file.h"
#include "format/schema.h"
#include "heap/probes.h"
#include "pmcctl/session/launch.h"

static bool has_alloc(const Pmcd__Start *start)
{
    for (size_t i = 0; i < start->n_events; i++) {
        AUTO_FREE char *list = mem_printf(",%s,", start->events[i]);
        if (strstr(list, "," SCHEMA_ALLOC ","))
            return true;
    }
    return false;
}

int heap_library_find(const Pmcd__Start *start, bool is_for_command, char **path,
                      struct error *error)
{
    static const char *const places[] = {"", "../lib/pmcd/"};
    if (start->count || !has_alloc(start))
        return 0;
    const char *name = is_for_command ? HEAP_LIBRARY_OF_COMMANDS : HEAP_LIBRARY;
    AUTO_FREE char *self = file_read_link(AT_FDCWD, "/proc/self/exe");
    for (size_t i = 0; self && i < LENGTH(places); i++) {
        AUTO_FREE char *place =
            mem_printf("%.*s%s%s", (int)(text_basename(self) - self), self, places[i], name);
        if ((*path = realpath(place, NULL)))
            return 0;
    }
    return fail(error, ENOENT,
                "--heap needs %s" CURE "put it beside pmcctl, or in ../lib/pmcd from there", name);
}

static bool is_static(int fd)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool lacks_loader = elf_kind(elf) == ELF_K_ELF;
    GElf_Phdr segment;
    for (int i = 0; lacks_loader && gelf_getphdr(elf, i, &segment); i++)
        lacks_loader = segment.p_type != PT_INTERP;
    elf_end(elf);
    return lacks_loader;
}

int heap_library_preload(const char *path, const char *program, uint64_t hz, struct error *error)
{
    AUTO_FREE char *file = launch_find(program);
    AUTO_CLOSE int fd = file ? open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd >= 0 && is_static(fd))
        return fail(error, ENOTSUP,
                    "%s is linked statically, so --heap cannot preload its library" CURE
                    "start it by itself, and trace its malloc with 'pmcctl record --heap -p PID'",
                    program);
    if (strpbrk(path, " :"))
        return fail(error, EINVAL,
                    "%s cannot be preloaded" CURE "move it to a path without a space or a colon",
                    path);
    /* First, so that it also sees the calls of an allocator that is preloaded. */
    const char *others = getenv("LD_PRELOAD") ?: "";
    AUTO_FREE char *all = mem_printf("%s%s%s", path, *others ? ":" : "", others);
    setenv("LD_PRELOAD", all, 1);
    /* A program built with AddressSanitizer would refuse to start behind another library. */
    AUTO_FREE char *options =
        mem_printf("verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: "");
    setenv("ASAN_OPTIONS", options, 1);
    AUTO_FREE char *rate = mem_printf("%llu", (unsigned long long)hz);
    if (hz)
        setenv(HEAP_RATE, rate, 1);
    return 0;
}
