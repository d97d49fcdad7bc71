#include "base/file.h"

#include <limits.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/mem.h"
#include "base/scope.h"

int file_read_fd(int fd, size_t limit, struct buffer *out)
{
    for (;;) {
        size_t before = out->len, room = MAX(4000, before);
        ssize_t got = read(fd, buffer_extend(out, room), room);
        int failure = got < 0 && errno != EINTR ? negative_errno() : 0;
        buffer_truncate(out, before + MAX(got, 0));
        if (failure || got == 0)
            return failure;
        if (out->len > limit)
            return -EFBIG;
    }
}

int file_read(int directory, const char *path, size_t limit, struct buffer *out)
{
    buffer_truncate(out, 0);
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : file_read_fd(fd, limit, out);
}

int file_read_line(int directory, const char *path, struct buffer *out)
{
    TRY(file_read(directory, path, 1 << 16, out));
    buffer_truncate(out, strcspn(buffer_text(out), "\n"));
    return 0;
}

int64_t file_read_number(const char *path, int64_t fallback)
{
    AUTO_BUFFER line = {0};
    if (file_read_line(AT_FDCWD, path, &line) < 0)
        return fallback;
    char *end;
    int64_t number = strtoll(buffer_text(&line), &end, 10);
    return end == buffer_text(&line) ? fallback : number;
}

int file_open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) < 0)
        return negative_errno();
    AUTO_CLOSE int fd =
        S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (S_ISREG(status->st_mode) && (fd < 0 || fstat(fd, status) < 0))
        return negative_errno();
    return S_ISREG(status->st_mode) ? take_fd(&fd) : -EINVAL;
}

char *file_read_link(int directory, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(directory, path, target, sizeof(target));
    return length < 0 ? NULL : mem_strndup(target, length);
}

int file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return negative_errno();
        done += MAX(written, 0);
    }
    return 0;
}

void file_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
