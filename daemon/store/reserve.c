#include "store/reserve.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/scope.h"

int reserve_pages(int db_fd, uint64_t bytes, struct error *error)
{
    struct stat status;
    if (fstat(db_fd, &status) < 0 || (off_t)bytes <= status.st_size ||
        fallocate(db_fd, FALLOC_FL_KEEP_SIZE, status.st_size, (off_t)bytes - status.st_size) == 0 ||
        (errno != ENOSPC && errno != EDQUOT))
        return 0;
    return fail(error, ENOSPC, "the disk is full: %m");
}

void reserve_wal(const char *db_path, uint64_t bytes)
{
    AUTO_FREE char *path = mem_printf("%s-wal", db_path);
    struct stat status;
    if (lstat(path, &status) < 0 || (uint64_t)status.st_blocks * S_BLKSIZE >= bytes)
        return;
    /* SQLite holds no locks on this file, which closing it would drop. */
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd >= 0)
        fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes);
}
