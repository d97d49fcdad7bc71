/*
 * A worker is a process that answers one call at a time. It can be ended at any moment, and has
 * hard limits. One is kept for a few seconds after its answer: a new process for each request
 * would fill a recording of the machine with processes, which makes every request dearer.
 */
#pragma once

#include <event2/buffer.h>

#include "web/route.h"
#include "web/server.h"

struct worker {
    pid_t pid;
    int socket, pipe; /* either becomes readable when worker_read has something to do */
    bool may_stay;
    int64_t idle_since;
};

/* Gives a call that parses to an idle worker, or a new one. Returns NULL, with errno. */
struct worker *workers_ask(struct server *server, const struct route *route, const char *query,
                           struct evbuffer *body);
/* Adds to the answer. Returns its HTTP status once it is whole, 0 before, or -1 if none comes. */
int worker_read(struct worker *worker, struct evbuffer *answer);
/* For one that has answered. */
void workers_keep(struct server *server, struct worker *worker);
/* Returns its wait status. */
int worker_end(struct worker *worker);
/* Those that have been idle for long, or all that are. */
void workers_end_idle(struct server *server, bool all);
