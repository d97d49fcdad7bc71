/*
 * unsteady FROM TO: shows the files of one directory at another, through FUSE. While a file called
 * "broken" is among them, writes fail as on a bad disk. Stopped by a signal, it is a dead server.
 */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fuse3/fuse.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

static int from;

static int checked(long result)
{
    return result < 0 ? -errno : (int)result;
}

static int health(void)
{
    return faccessat(from, "broken", F_OK, 0) == 0 ? -EIO : 0;
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    config->use_ino = config->kernel_cache = 1;
    config->attr_timeout = config->entry_timeout = 0;
    announce(getpid());
    return NULL;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    return checked(fstatat(from, path + 1, status, AT_EMPTY_PATH));
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fd = checked(openat(from, path + 1, file->flags & (O_ACCMODE | O_CREAT | O_EXCL), mode));
    file->fh = fd;
    return fd < 0 ? fd : 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    return on_create(path, 0, file);
}

static int on_read(const char *path, char *to, size_t size, off_t at, struct fuse_file_info *file)
{
    (void)path;
    return checked(pread((int)file->fh, to, size, at));
}

static int on_write(const char *path, const char *bytes, size_t size, off_t at,
                    struct fuse_file_info *file)
{
    (void)path;
    return health() ?: checked(pwrite((int)file->fh, bytes, size, at));
}

static int on_truncate(const char *path, off_t size, struct fuse_file_info *file)
{
    (void)path;
    return health() ?: file ? checked(ftruncate((int)file->fh, size)) : -ENOSYS;
}

/* Without this the kernel would learn that closing a file needs no answer. */
static int on_flush(const char *path, struct fuse_file_info *file)
{
    (void)path, (void)file;
    return 0;
}

static int on_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return checked(close((int)file->fh));
}

static int on_unlink(const char *path)
{
    return checked(unlinkat(from, path + 1, 0));
}

static int on_chmod(const char *path, mode_t mode, struct fuse_file_info *file)
{
    (void)file;
    return checked(fchmodat(from, path + 1, mode, 0));
}

static int on_chown(const char *path, uid_t user, gid_t group, struct fuse_file_info *file)
{
    (void)file;
    return checked(fchownat(from, path + 1, user, group, 0));
}

static int on_statfs(const char *path, struct statvfs *status)
{
    (void)path;
    return checked(fstatvfs(from, status));
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = on_init,
        .getattr = on_getattr,
        .create = on_create,
        .open = on_open,
        .read = on_read,
        .write = on_write,
        .truncate = on_truncate,
        .flush = on_flush,
        .release = on_release,
        .unlink = on_unlink,
        .chmod = on_chmod,
        .chown = on_chown,
        .statfs = on_statfs,
    };
    if (argc != 3 || (from = open(argv[1], O_RDONLY | O_DIRECTORY)) < 0)
        return 1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char *arguments[] = {argv[0], "-f", "-s", "-o", "allow_other", argv[2]};
    return fuse_main(6, arguments, &operations, NULL);
}
