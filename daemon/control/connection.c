#include "control/connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "base/log.h"

enum { MAX_UNSENT = 256 << 10, MAX_CONFINED_REQUEST = 256 << 10 };
/* For finishing a request once it is begun, and for taking any part of a large reply. */
static const struct timeval client_timeout = {.tv_sec = 30};

size_t connection_unsent(const struct connection *connection)
{
    return connection->stream ? evbuffer_get_length(bufferevent_get_output(connection->stream)) : 0;
}

void connection_send_packed(struct connection *connection, const void *bytes, size_t size)
{
    if (!connection->stream)
        return;
    /* Written at once where possible, which saves a turn of the loop. */
    ssize_t sent = connection_unsent(connection) ? 0
                                                 : send(bufferevent_getfd(connection->stream),
                                                        bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    sent = MAX(sent, 0);
    if ((size_t)sent < size)
        bufferevent_write(connection->stream, (const char *)bytes + sent, size - sent);
}

void connection_send(struct connection *connection, const Pmcd__Reply *reply)
{
    size_t size = 0;
    AUTO_FREE uint8_t *bytes = wire_pack(&reply->base, &size);
    connection_send_packed(connection, bytes, size);
}

static void send_error(struct connection *connection, const struct error *error)
{
    size_t size = 0;
    AUTO_FREE uint8_t *bytes = wire_pack_error(error, &size);
    connection_send_packed(connection, bytes, size);
}

static size_t largest_request(const struct connection *connection)
{
    return connection->is_confined ? MAX_CONFINED_REQUEST : WIRE_MAX_REQUEST;
}

void connection_close(struct connection *connection)
{
    struct daemon *daemon = connection->daemon;
    if (connection->stream) {
        bufferevent_free(TAKE(connection->stream));
        event_free(connection->resume);
        vec_remove(&daemon->connections, connection);
        connection->handlers->note_gone(connection);
    }
    if (!connection->request)
        free(connection);
}

/* For when the bytes that follow can no longer be trusted to be in step. */
static void refuse_and_close(struct connection *connection, const struct error *error)
{
    send_error(connection, error);
    connection_close(connection);
}

void connection_finish(struct connection *connection, const struct error *error)
{
    pmcd__request__free_unpacked(TAKE(connection->request), NULL);
    if (error)
        send_error(connection, error);
    else
        connection_send(connection, WIRE_REPLY(DONE, done, WIRE_EMPTY));
    if (!connection->stream || connection->is_closing)
        connection_close(connection);
    else
        event_active(connection->resume, 0, 0);
}

/* Returns 1 with the connection's request set, or 0 if more bytes must come. */
static int take_request(struct connection *connection, struct error *error)
{
    struct evbuffer *input = bufferevent_get_input(connection->stream);
    uint8_t header[WIRE_HEADER];
    if (evbuffer_copyout(input, header, sizeof(header)) < (ssize_t)sizeof(header))
        return 0;
    size_t length = wire_length(header);
    if (length > largest_request(connection))
        return fail(error, EMSGSIZE,
                    "the request claims %zu bytes and the limit is %s" CURE
                    "each message must start with its length, in 4 big-endian bytes",
                    length, units_bytes(largest_request(connection)).text);
    if (evbuffer_get_length(input) < WIRE_HEADER + length)
        return 0;
    const uint8_t *bytes = evbuffer_pullup(input, (ssize_t)(WIRE_HEADER + length));
    connection->request = bytes ? pmcd__request__unpack(NULL, length, bytes + WIRE_HEADER) : NULL;
    evbuffer_drain(input, WIRE_HEADER + length);
    if (!connection->request)
        return fail(error, EBADMSG,
                    "malformed request" CURE "send a Request message as pmcd.proto defines it");
    return 1;
}

static void serve(struct connection *connection)
{
    /* A client that does not read its replies gets no more requests served. */
    if (connection->request || connection_unsent(connection) > MAX_UNSENT)
        return;
    struct error error;
    int result = take_request(connection, &error);
    if (result < 0) {
        refuse_and_close(connection, &error);
        return;
    }
    bool owes_bytes = !result && (!connection->greeted ||
                                  evbuffer_get_length(bufferevent_get_input(connection->stream)));
    bool is_large = result && connection->handlers->has_long_reply(connection->request);
    if (owes_bytes || is_large || connection->has_timeouts)
        bufferevent_set_timeouts(connection->stream, owes_bytes ? &client_timeout : NULL,
                                 is_large ? &client_timeout : NULL);
    connection->has_timeouts = owes_bytes || is_large;
    if (result)
        connection->handlers->dispatch(connection);
}

static void on_readable(struct bufferevent *stream, void *argument)
{
    (void)stream;
    serve(argument);
}

static void on_resume(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    serve(argument);
}

static void on_written(struct bufferevent *stream, void *argument)
{
    (void)stream;
    struct connection *connection = argument;
    connection->handlers->note_sent(connection);
    serve(connection);
}

static void on_event(struct bufferevent *stream, short what, void *argument)
{
    (void)stream;
    struct connection *connection = argument;
    if ((what & BEV_EVENT_TIMEOUT) && (what & BEV_EVENT_WRITING))
        log_line("dropped pid %d, which stopped reading its reply", connection->peer.pid);
    else if (what & BEV_EVENT_TIMEOUT)
        send_error(connection,
                   &(struct error){-ETIMEDOUT, .cause = "no whole request came within 30 s",
                                   .cure = "connect again"});
    connection_close(connection);
}

void connection_open(struct daemon *daemon, int fd, const struct connection_handlers *handlers)
{
    struct connection *connection = NEW(struct connection);
    connection->handlers = handlers;
    connection->daemon = daemon;
    socklen_t size = sizeof(connection->peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->peer, &size) < 0 ||
        evutil_make_socket_nonblocking(fd) < 0 ||
        !(connection->stream = bufferevent_socket_new(daemon->base, fd, BEV_OPT_CLOSE_ON_FREE))) {
        close(fd);
        free(connection);
        return;
    }
    connection->resume = event_new(daemon->base, -1, 0, on_resume, connection);
    vec_add(&daemon->connections, connection);
    struct error error;
    if (handlers->admit(connection, fd, &error) < 0) {
        refuse_and_close(connection, &error);
        return;
    }
    bufferevent_setcb(connection->stream, on_readable, on_written, on_event, connection);
    bufferevent_setwatermark(connection->stream, EV_READ, 0,
                             WIRE_HEADER + largest_request(connection));
    bufferevent_enable(connection->stream, EV_READ);
    serve(connection);
}
