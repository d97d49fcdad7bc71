#include "system/module_file.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "system/safe_open.h"

bool module_file_is_unchanged(const struct module *module)
{
    struct stat status;
    return module->kind != MODULE_FILE ||
           (fstat(module->file.fd, &status) == 0 && status.st_size == module->file.size &&
            file_mtime_ns(&status) == module->file.mtime_ns);
}

bool module_file_is_elf(const struct module *module)
{
    char magic[SELFMAG];
    AUTO_CLOSE int fd = safe_reopen(module->file.fd);
    return pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

int module_file_find_perf_map(const struct module *module, unsigned safe_open_flags, int64_t *size,
                              int64_t *mtime_ns)
{
    static const int64_t coarsest_tick = 20 * MILLISECOND;
    int tmp = module->generated.tmp_dirfd;
    char path[32];
    snprintf(path, sizeof(path), "%s/perf-%u.map", tmp < 0 ? "/tmp" : "",
             module->generated.map_pid);
    int directory = tmp < 0 ? module->root : tmp;
    AUTO_CLOSE int fd = module->generated.map_pid
                            ? safe_open_path(directory, path, safe_open_flags | OPEN_NO_FOLLOW)
                            : -1;
    struct statx status;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0)
        return -1;
    *size = (int64_t)status.stx_size;
    *mtime_ns = clock_of_timespec(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec);
    /* Anyone can write to /tmp, so only the process's own user may name its code. */
    bool is_its_own =
        S_ISREG(status.stx_mode) && status.stx_uid == module->user.uid && status.stx_nlink == 1;
    return is_its_own && *mtime_ns > module->generated.born_ns - coarsest_tick ? take_fd(&fd) : -1;
}

int module_file_open(struct module *module)
{
    if (module_name_source(module) == NAMES_IN_ELF)
        return safe_reopen(module->file.fd);
    if (module_dump(module))
        return safe_reopen(module_dump(module)->file.fd);
    if (module_name_source(module) == NAMES_IN_KALLSYMS) {
        int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
    }
    int64_t ignored;
    AUTO_CLOSE int map =
        module_name_source(module) == NAMES_IN_PERF_MAP
            ? module_file_find_perf_map(module_whole(module), 0, &ignored, &ignored)
            : -1;
    return map < 0 ? -ENOENT : safe_reopen(map);
}
