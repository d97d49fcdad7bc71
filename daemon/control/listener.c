#include "control/listener.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "wire/wire.h"

enum { BACKLOG = 1024 };

static int in_use(const char *path, struct error *error)
{
    return fail(
        error, EBUSY,
        "another daemon is already serving %s; stop it, or name another socket with --socket",
        path);
}

static int clear_stale(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, EEXIST, "%s exists and is not a socket; name another path with --socket",
                    path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
        errno != ECONNREFUSED)
        return in_use(path, error);
    return unlink(path) < 0 ? fail(error, errno, "cannot remove the stale socket %s: %m", path) : 0;
}

int listener_open(struct listener *listener, const char *path, struct error *error)
{
    struct sockaddr_un address;
    TRY(wire_address(path, &address, error));
    /* Without it, two daemons starting together could each find the other's socket stale. */
    AUTO_FREE char *lock_path = mem_printf("%s.lock", path);
    AUTO_CLOSE int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0)
        return fail(error, errno, "cannot create %s: %m; name a writable place with --socket",
                    lock_path);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return in_use(path, error);
    TRY(clear_stale(&address, error));

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Anyone may connect: peer credentials decide, and the refused are told why. */
    mode_t mask = umask(0111);
    bool bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
    umask(mask);
    if (!bound || listen(fd, BACKLOG) < 0)
        return fail(error, errno, "cannot listen on %s: %m", path);
    *listener = (struct listener){take_fd(&fd), take_fd(&lock), mem_strdup(path)};
    return 0;
}

void listener_close(struct listener *listener)
{
    if (!listener->path)
        return;
    unlink(listener->path);
    close(listener->fd);
    close(listener->lock);
    free(TAKE(listener->path));
}
