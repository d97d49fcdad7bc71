#include "system/safe_open.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/scope.h"

enum { TRIES = 4 };

int safe_open_path(int root, const char *path, unsigned flags)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | (flags & OPEN_NO_FOLLOW ? O_NOFOLLOW : 0),
        .resolve = RESOLVE_NO_MAGICLINKS | (root < 0 ? 0 : RESOLVE_IN_ROOT) |
                   (flags & (OPEN_CACHED | OPEN_CACHED_ONLY) ? RESOLVE_CACHED : 0),
    };
    /* A rename anywhere at the same moment can make it give up. */
    for (int tries = 0; tries < TRIES && path[0] == '/'; tries++) {
        int fd = (int)syscall(SYS_openat2, root < 0 ? AT_FDCWD : root, path, &how, sizeof(how));
        if (fd >= 0 || (errno != EAGAIN && errno != EINVAL))
            return fd;
        if (errno == EINVAL && !(flags & OPEN_CACHED_ONLY)) /* before Linux 5.12 */
            how.resolve &= ~(uint64_t)RESOLVE_CACHED;
    }
    return -1;
}

int safe_reopen(int fd)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    /* O_NONBLOCK: a lease on the file must not hold us up. */
    int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return opened >= 0 ? opened : errno == EWOULDBLOCK ? -EBUSY : negative_errno();
}

/* Looks before it opens, since opening a device or a FIFO has effects of its own. */
static int open_regular(int root, const char *path)
{
    AUTO_CLOSE int fd = safe_open_path(root, path, 0);
    if (fd < 0)
        return path[0] == '/' ? negative_errno() : -ENOENT;
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? safe_reopen(fd) : -ENOENT;
}

int safe_open_as_user(struct user user, int root, const char *path)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct ours[2], none[2];
    if (syscall(SYS_capget, &header, ours) < 0)
        return -EPERM;
    /* Root can read anything, and without privilege we have nothing to lend. */
    if (user.uid == 0 || (!ours[0].effective && geteuid() != 0))
        return open_regular(root, path);

    /* The raw calls change this thread alone. It has no use for its groups afterwards. */
    for (int i = 0; i < 2; i++)
        none[i] = (struct __user_cap_data_struct){0, ours[i].permitted, ours[i].inheritable};
    bool is_user = syscall(SYS_setgroups, 0, NULL) == 0;
    setfsgid(user.gid);
    setfsuid(user.uid);
    is_user = is_user && (gid_t)setfsgid(-1) == user.gid && (uid_t)setfsuid(-1) == user.uid &&
              syscall(SYS_capset, &header, none) == 0;
    int fd = is_user ? open_regular(root, path) : -EPERM;
    setfsuid(geteuid());
    setfsgid(getegid());
    syscall(SYS_capset, &header, ours);
    return fd;
}
