#pragma once

#include <sys/types.h>

enum { USER_NOBODY = 65534 };

struct user {
    uid_t uid;
    gid_t gid;
};
