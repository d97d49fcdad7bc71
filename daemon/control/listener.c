#include "control/listener.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/mem.h"
#include "wire/wire.h"

enum { BACKLOG = 1024 };

static int in_use(const char *path, struct error *error)
{
    return fail(error, EBUSY,
                "another daemon is already serving %s" CURE
                "stop it, or name another socket with --socket",
                path);
}

static int clear_stale(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, EEXIST,
                    "%s exists and is not a socket" CURE "name another path with --socket", path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
        errno != ECONNREFUSED)
        return in_use(path, error);
    return unlink(path) < 0 ? fail(error, errno, "cannot remove the stale socket %s: %m", path) : 0;
}

static int adopt(struct listener *listener, int count, struct error *error)
{
    int fd = SD_LISTEN_FDS_START;
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address) - 1;
    /* Over anything else, peers would have no credentials. */
    if (count > 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return fail(error, EINVAL,
                    "systemd must pass one listening UNIX stream socket" CURE
                    "check ListenStream= in pmcd.socket");
    *listener = (struct listener){fd, -1, mem_strdup(address.sun_path)};
    return 0;
}

int listener_open(struct listener *listener, const char *path, struct error *error)
{
    int passed = sd_listen_fds(true);
    if (passed > 0)
        return adopt(listener, passed, error);
    struct sockaddr_un address;
    TRY(wire_address(path, &address, error));
    /* Without it, two daemons starting together could each find the other's socket stale. */
    AUTO_FREE char *lock_path = mem_printf("%s.lock", path);
    AUTO_CLOSE int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0)
        return fail(error, errno, "cannot create %s: %m" CURE "name a writable place with --socket",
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
    if (listener->lock >= 0)
        unlink(listener->path);
    close(listener->fd);
    scope_close(&listener->lock);
    free(TAKE(listener->path));
}
