/* One client: framing, and one request at a time. Everything here runs in the control loop. */
#pragma once

#include <sys/socket.h>

#include "control/daemon.h"
#include "wire/wire.h"

struct connection;

/* What a connection leaves to those above it. */
struct connection_handlers {
    /* Fails if the client is to be turned away. */
    int (*admit)(struct connection *connection, int fd, struct error *error);
    bool (*has_long_reply)(const Pmcd__Request *request);
    /* Serves the request, and sees to it that connection_finish is called. */
    void (*dispatch)(struct connection *connection);
    /* The client has taken all that was sent. */
    void (*note_sent)(struct connection *connection);
    void (*note_gone)(struct connection *connection);
};

struct connection {
    struct daemon *daemon;
    const struct connection_handlers *handlers;
    struct bufferevent *stream; /* NULL once the client is gone */
    struct ucred peer;
    bool is_confined; /* neither root nor in the group */
    bool greeted, in_other_pid_namespace;
    bool is_closing, has_timeouts;
    /* Set from a request's arrival until connection_finish, which keeps the object alive. */
    Pmcd__Request *request;
    struct reading *reading;
    struct event *resume;
};

/* Takes over `fd`. */
void connection_open(struct daemon *daemon, int fd, const struct connection_handlers *handlers);
/* Ends what depends on the client. The object lives on until its request is finished. */
void connection_close(struct connection *connection);

/* These do nothing if the client is gone. */
void connection_send(struct connection *connection, const Pmcd__Reply *reply);
void connection_send_packed(struct connection *connection, const void *bytes, size_t size);
size_t connection_unsent(const struct connection *connection);

/* Ends the request with `error`, or with success if that is NULL. It may free the connection. */
void connection_finish(struct connection *connection, const struct error *error);
