#include "inspect/module.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/mem.h"

static struct module kernel = {1, 1, MODULE_KERNEL, "[kernel]", .fd = -1};
static struct module unknown = {1, 2, MODULE_UNKNOWN, "[unknown]", .fd = -1};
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
    return module;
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
    free(module->path);
    free(module);
}

bool module_is_unchanged(const struct module *module)
{
    struct stat status;
    return module->kind != MODULE_FILE ||
           (fstat(module->fd, &status) == 0 && status.st_size == module->size &&
            (uint64_t)status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec ==
                (uint64_t)module->mtime_ns);
}

int module_open(const struct module *module)
{
    char path[32] = "/proc/kallsyms";
    if (module->kind != MODULE_KERNEL)
        snprintf(path, sizeof(path), "/proc/self/fd/%d", module->fd);
    /* O_NONBLOCK: a lease on the file must not hold us up. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? negative_errno() : fd;
}
