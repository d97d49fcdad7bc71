#include "inspect/module.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/mem.h"
#include "inspect/protocol.h"

static struct module kernel = {INSPECT_CORE_KERNEL, 1,          MODULE_KERNEL, "[kernel]", .fd = -1,
                               .root = -1,          .annex = -1};
static struct module unknown = {2,        1,          MODULE_UNKNOWN, "[unknown]",
                                .fd = -1, .root = -1, .annex = -1};
static atomic_uint_fast64_t next_serial = 3;

struct module *module_kernel(void)
{
    return &kernel;
}

struct module *module_unknown(void)
{
    return &unknown;
}

struct module *module_new(enum module_kind kind, const char *path, int fd)
{
    struct module *module = NEW(struct module);
    module->references = 1;
    module->serial = next_serial++;
    module->kind = kind;
    module->path = mem_strdup(path);
    module->fd = fd;
    module->root = module->annex = -1;
    return module;
}

uint64_t module_newest_serial(void)
{
    return next_serial - 1;
}

struct module *module_view(struct module *whole, int64_t certain, int64_t possible)
{
    struct module *view = module_new(whole->kind, whole->path, -1);
    view->whole = module_ref(whole);
    view->certain = certain;
    view->possible = possible;
    return view;
}

struct module *module_ref(struct module *module)
{
    module->references++;
    return module;
}

void module_unref(struct module *module)
{
    if (!module || --module->references)
        return;
    scope_close(&module->fd);
    scope_close(&module->root);
    scope_close(&module->annex);
    module_unref(module->whole);
    free(module->symbol);
    free(module->path);
    free(module);
}

bool module_is_unchanged(const struct module *module)
{
    struct stat status;
    return module->kind != MODULE_FILE ||
           (fstat(module->fd, &status) == 0 && status.st_size == module->size &&
            file_mtime_ns(&status) == module->mtime_ns);
}

int module_find_perf_map(const struct module *module, unsigned reach_flags, int64_t *size,
                         int64_t *mtime_ns)
{
    static const int64_t coarsest_tick = 20 * MILLISECOND;
    char path[32];
    snprintf(path, sizeof(path), "%s/perf-%u.map", module->annex < 0 ? "/tmp" : "",
             module->map_pid);
    int directory = module->annex < 0 ? module->root : module->annex;
    AUTO_CLOSE int fd =
        module->map_pid ? reach_path(directory, path, reach_flags | REACH_NO_FOLLOW) : -1;
    struct statx status;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0)
        return -1;
    *size = (int64_t)status.stx_size;
    *mtime_ns = clock_of_timespec(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec);
    /* Anyone can write to /tmp, so only the process's own user may name its code. */
    bool is_its_own =
        S_ISREG(status.stx_mode) && status.stx_uid == module->user.uid && status.stx_nlink == 1;
    return is_its_own && *mtime_ns > module->born_ns - coarsest_tick ? take_fd(&fd) : -1;
}

int module_open(const struct module *module)
{
    if (module->kind == MODULE_KERNEL) {
        int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
    }
    if (module->kind != MODULE_ANONYMOUS)
        return reach_reopen(module->fd);
    int64_t ignored;
    AUTO_CLOSE int map = module_find_perf_map(module->whole ?: module, 0, &ignored, &ignored);
    return map < 0 ? -ENOENT : reach_reopen(map);
}
