/* Opening paths that a profiled program has had a say in. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/types.h>

enum { USER_NOBODY = 65534 };

struct user {
    uid_t uid;
    gid_t gid;
};

enum reach_flags {
    REACH_CACHED = 1 << 0,      /* fail rather than wait for a disk or a server */
    REACH_NO_FOLLOW = 1 << 1,   /* the last part must not be a symbolic link */
    REACH_CACHED_ONLY = 1 << 2, /* as REACH_CACHED, but a kernel that cannot do that fails too */
};

/* An O_PATH descriptor for a path that cannot leave `root`, which is ours if -1. Else -1. */
int reach_path(int root, const char *path, unsigned flags);
/* Opens for reading what an O_PATH descriptor stands for. Returns a negative errno on failure. */
int reach_reopen(int fd);
/* Opens a regular file for reading, if that user could; else a negative errno. It may wait long. */
int reach_as_user(struct user user, int root, const char *path);

/* Whether a failure to open says nothing about the file. */
static inline bool reach_is_shortage(int result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM;
}
