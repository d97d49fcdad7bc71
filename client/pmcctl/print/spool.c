#include "pmcctl/print/spool.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/mem.h"
#include "base/scope.h"

enum { STALL_MS = 500, LARGEST_FILE = 256 << 20, FOR_EVER = -1 };

void spool_init(struct spool *spool, int target)
{
    struct stat status;
    bool is_pipe =
        fstat(target, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
    *spool = (struct spool){target, -1, is_pipe || isatty(target)};
}

int spool_write_through(int target, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(target, (const char *)bytes + done, size - done);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){target, POLLOUT}, 1, FOR_EVER);
        else if (written < 0 && errno != EINTR)
            return negative_errno();
        done += MAX(written, 0);
    }
    return 0;
}

/* If so, it takes PIPE_BUF bytes without blocking. */
static bool is_ready(const struct spool *spool, int timeout_ms)
{
    return timeout_ms == FOR_EVER ||
           poll(&(struct pollfd){spool->target, POLLOUT}, 1, timeout_ms) > 0;
}

static int pass_on(struct spool *spool, int timeout_ms)
{
    char bytes[PIPE_BUF];
    while (spool->start < spool->end && is_ready(spool, timeout_ms)) {
        ssize_t got = pread(spool->file, bytes,
                            MIN((off_t)sizeof(bytes), spool->end - spool->start), spool->start);
        if (got <= 0)
            return got ? negative_errno() : -EIO;
        TRY(spool_write_through(spool->target, bytes, got));
        spool->start += got;
    }
    if (spool->start == spool->end)
        spool->start = spool->end = 0;
    return 0;
}

static bool keep(struct spool *spool, const void *bytes, size_t size)
{
    /* Passing the limit on a file's size would end us with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0 ||
        spool->end + size > MIN(limit.rlim_cur, (rlim_t)LARGEST_FILE))
        return false;
    if (spool->file < 0)
        spool->file = open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spool->file < 0 || pwrite(spool->file, bytes, size, spool->end) != (ssize_t)size)
        return false;
    spool->end += (off_t)size;
    return true;
}

int spool_write(struct spool *spool, const void *bytes, size_t size)
{
    if (!spool->can_stall)
        return spool_write_through(spool->target, bytes, size);
    TRY(pass_on(spool, 0));
    const char *rest = bytes;
    while (size && !spool->end && is_ready(spool, STALL_MS)) {
        size_t part = MIN(size, PIPE_BUF);
        TRY(spool_write_through(spool->target, rest, part));
        rest += part;
        size -= part;
    }
    if (!size || keep(spool, rest, size))
        return 0;
    return spool_drain(spool) ?: spool_write_through(spool->target, rest, size);
}

int spool_drain(struct spool *spool)
{
    int result = pass_on(spool, FOR_EVER);
    spool->start = spool->end = 0;
    scope_close(&spool->file);
    return result;
}
