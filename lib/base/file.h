/* Small helpers for descriptors and for the text files of /proc and /sys. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"

/* Replaces `out` with the file's content; -EFBIG beyond `limit` bytes. */
int file_read(int directory, const char *path, size_t limit, struct buffer *out);
/* Appends all that is left to read from `fd`, likewise. */
int file_read_fd(int fd, size_t limit, struct buffer *out);
/* Reads a one-line file, without its newline. */
int file_read_line(int directory, const char *path, struct buffer *out);
/* The number in a one-line file, or `fallback`. */
int64_t file_read_number(const char *path, int64_t fallback);
/* Opens a path that someone else chose, unless it is a device or the like. Else a negative errno.
 */
int file_open_regular(const char *path, struct stat *status);
/* Where a symbolic link points, as a new string, or NULL. */
char *file_read_link(int directory, const char *path);
int file_write_all(int fd, const void *bytes, size_t size);
/* Lets the process have as many descriptors as its hard limit allows. */
void file_raise_limit(void);

static inline int64_t file_mtime_ns(const struct stat *status)
{
    return clock_of_timespec(status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}
