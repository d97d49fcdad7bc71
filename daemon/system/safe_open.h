/* Opening paths that a profiled program has had a say in. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "model/user.h"

enum safe_open_flags {
    OPEN_CACHED = 1 << 0,      /* fail rather than wait for a disk or a server */
    OPEN_NO_FOLLOW = 1 << 1,   /* the last part must not be a symbolic link */
    OPEN_CACHED_ONLY = 1 << 2, /* as OPEN_CACHED, but a kernel that cannot do that fails too */
};

/* An O_PATH descriptor for a path that cannot leave `root`, which is ours if -1. Else -1. */
int safe_open_path(int root, const char *path, unsigned flags);
/* Opens for reading what an O_PATH descriptor stands for. Returns a negative errno on failure. */
int safe_reopen(int fd);
/* Opens a regular file for reading, if that user could; else a negative errno. It may wait long. */
int safe_open_as_user(struct user user, int root, const char *path);

/* Whether a failure to open says nothing about the file. */
static inline bool safe_open_lacked_resources(int result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM;
}
