#include "inspect/child_link.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/scope.h"

int child_link_start(struct child_link *link)
{
    if (link->pid)
        return 0;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, INSPECT_SOCKET);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    /* Our own image, so that both sides match even after an upgrade. It shares none of our memory.
     */
    char *arguments[] = {"pmcd", INSPECT_ARGUMENT, NULL}, *environment[] = {NULL};
    pid_t pid;
    int result = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (result == 0) {
        link->socket = take_fd(&ours);
        link->pid = pid;
    }
    return -result;
}

int64_t child_link_cpu_ns(const struct child_link *link)
{
    clockid_t clock;
    struct timespec used;
    if (!link->pid || clock_getcpuclockid(link->pid, &clock) != 0 ||
        clock_gettime(clock, &used) < 0)
        return 0;
    return clock_of_timespec(used.tv_sec, used.tv_nsec);
}

void child_link_stop(struct child_link *link)
{
    if (!link->pid)
        return;
    close(link->socket);
    /* Without CAP_KILL the signal is refused. Its limit on CPU time ends it then. */
    int flags = kill(link->pid, SIGKILL) == 0 ? 0 : WNOHANG;
    waitpid(link->pid, NULL, flags);
    link->pid = 0;
}

static int receive(const struct child_link *link, void *bytes, size_t size, int64_t deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(link->socket, (char *)bytes + done, size - done, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return -EPIPE;
        struct pollfd socket = {.fd = link->socket, .events = POLLIN};
        if (got < 0 && poll(&socket, 1, clock_timeout_ms(deadline)) == 0)
            return -ETIMEDOUT;
        done += MAX(got, 0);
    }
    return 0;
}

static bool send_request(const struct child_link *link, struct inspect_request request,
                         const uint64_t *offsets, int fd, int64_t deadline)
{
    struct iovec parts[] = {{&request, sizeof(request)},
                            {(void *)offsets, request.count * sizeof(*offsets)}};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    /* A socket that polls as writable has room for the largest request. */
    struct pollfd socket = {.fd = link->socket, .events = POLLOUT};
    return poll(&socket, 1, clock_timeout_ms(deadline)) > 0 &&
           sendmsg(link->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) ==
               (ssize_t)(parts[0].iov_len + parts[1].iov_len);
}

static int read_reply(const struct child_link *link, int64_t deadline, struct buffer *reply,
                      int *status)
{
    struct inspect_reply header;
    TRY(receive(link, &header, sizeof(header), deadline));
    if (header.size > INSPECT_MAX_REPLY)
        return -EPIPE;
    *status = header.status;
    buffer_truncate(reply, 0);
    return receive(link, buffer_extend(reply, header.size), header.size, deadline);
}

int child_link_call(struct child_link *link, struct inspect_request request,
                    const uint64_t *offsets, int fd, int64_t deadline, struct buffer *reply)
{
    /* If it died while idle, this file is not to blame. */
    if (link->pid && !send_request(link, request, offsets, fd, deadline))
        child_link_stop(link);
    if (!link->pid) {
        int result = child_link_start(link);
        if (result < 0 && !link->could_not_start)
            log_line("cannot start an inspector (%s); will keep trying", strerror(-result));
        link->could_not_start = result < 0;
        if (result < 0)
            return -EAGAIN;
        send_request(link, request, offsets, fd, deadline);
    }
    int status = 0, result = reply ? read_reply(link, deadline, reply, &status) : 0;
    if (result < 0)
        child_link_stop(link);
    return result < 0 ? result : status;
}
