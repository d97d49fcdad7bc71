/*
 * jit now|late|never: runs generated code at one address as "first" and then as "second", and
 * writes its perf map as it goes, at exit, or not at all. Each calls back into native code.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

SPINNER(called_by_first)
SPINNER(called_by_second)

/* Sets up a frame, calls its second argument with its first, and returns. */
#ifdef __x86_64__
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

static void describe(const void *address, const char *name)
{
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    if (!map)
        exit(1);
    fprintf(map, "%lx %zx %s\n", (unsigned long)address, sizeof(code), name);
    fclose(map);
}

int main(int argc, char **argv)
{
    const char *when = argc > 1 ? argv[1] : "now";
    char *memory =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, code, sizeof(code));
    __builtin___clear_cache(memory, memory + sizeof(code));
    void (*generated)(long, void (*)(long)) = (void (*)(long, void (*)(long)))memory;
    printf("%d %p\n", getpid(), (void *)memory);
    fflush(stdout);
    if (argc > 2)
        await_test();

    if (strcmp(when, "now") == 0)
        describe(memory, "first (with spaces; and more)");
    generated(300, called_by_first);
    if (strcmp(when, "now") == 0)
        describe(memory, "second");
    generated(300, called_by_second);
    if (strcmp(when, "late") == 0)
        describe(memory, "late");
    return 0;
}
