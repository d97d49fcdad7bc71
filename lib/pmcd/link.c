#include "pmcd/link.h"

#include <string.h>
#include <sys/socket.h>

#include "base/version.h"

int (*link_await)(int fd, struct error *error);

int link_connect(const char *path, struct error *error)
{
    struct sockaddr_un address;
    TRY(wire_address(path, &address, error));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail(error, errno, "cannot create a socket: %m");
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return take_fd(&fd);
    if (errno == EACCES)
        return fail(error, errno,
                    "no permission to use %s" CURE "run as root or as the daemon's user", path);
    return fail(error, errno,
                "no daemon listens on %s (%m)" CURE
                "start one with 'systemctl start pmcd' or 'pmcd --socket PATH'",
                path);
}

static int send_all(int fd, const uint8_t *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(fd, bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return negative_errno();
        done += sent > 0 ? sent : 0;
    }
    return 0;
}

static int receive_all(int fd, uint8_t *bytes, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        if (link_await)
            TRY(link_await(fd, error));
        ssize_t got = recv(fd, bytes + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return fail(error, ECONNRESET,
                        "the daemon closed the connection" CURE "its log says why");
        done += got > 0 ? got : 0;
    }
    return 0;
}

int link_receive(int fd, Pmcd__Reply **reply, struct error *error)
{
    uint8_t header[WIRE_HEADER];
    TRY(receive_all(fd, header, sizeof(header), error));
    uint32_t length = wire_length(header);
    if (length > WIRE_MAX_REPLY)
        return fail(error, EPROTO,
                    "the peer does not speak pmcd's protocol" CURE "check the socket path");
    AUTO_FREE uint8_t *body = malloc(length + 1);
    if (!body)
        return fail(error, ENOMEM, "out of memory");
    TRY(receive_all(fd, body, length, error));
    errno = 0;
    Pmcd__Reply *unpacked = pmcd__reply__unpack(NULL, length, body);
    if (!unpacked && errno == ENOMEM)
        return fail(error, ENOMEM, "out of memory");
    if (!unpacked)
        return fail(error, EPROTO, "the peer sent a malformed reply" CURE "check the socket path");
    *reply = unpacked;
    return 0;
}

int link_call(int fd, const Pmcd__Request *request, const struct reply_sink *sink,
              struct error *error)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = wire_pack(&request->base, &size);
    if (!bytes)
        return fail(error, ENOMEM, "out of memory");
    if (size - WIRE_HEADER > WIRE_MAX_REQUEST)
        return fail(error, EMSGSIZE, "the request has %zu bytes" CURE "shorten it to 1 MiB", size);
    /* A daemon that turns us away says why and closes, so read its answer even after EPIPE. */
    int result = send_all(fd, bytes, size);
    if (result < 0 && result != -EPIPE && result != -ECONNRESET)
        return fail(error, -result, "cannot write to the daemon: %s", strerror(-result));

    for (result = 0;;) {
        CLEANUP(wire_free_replyp) Pmcd__Reply *reply = NULL;
        TRY(link_receive(fd, &reply, error));
        if (reply->kind_case == PMCD__REPLY__KIND_ERROR)
            return wire_read_error(reply->error, error);
        if (reply->kind_case == PMCD__REPLY__KIND_DONE)
            return result;
        if (sink && result == 0 && (result = reply_send(sink, reply)) < 0)
            error_set(error, result, "cannot pass on the reply: %s", strerror(-result));
    }
}

static int take_revision(void *revision, const Pmcd__Reply *reply)
{
    if (reply->kind_case == PMCD__REPLY__KIND_HELLO)
        *(uint32_t *)revision = reply->hello->revision;
    return 0;
}

int link_greet(int fd, uint32_t *revision, struct error *error)
{
    Pmcd__Hello hello = PMCD__HELLO__INIT;
    hello.protocol = WIRE_PROTOCOL;
    hello.version = PMCD_VERSION;
    hello.pid_namespace = wire_pid_namespace();
    return link_call(fd, WIRE_REQUEST(HELLO, hello, &hello),
                     &(struct reply_sink){take_revision, revision}, error);
}
