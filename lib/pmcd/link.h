/* A blocking connection to the daemon: the part of libpmcd that speaks whole messages. */
#pragma once

#include "wire/wire.h"

/*
 * If set, it is called before each read, to wait for the socket in place of the read. If it fails,
 * so does the call, and the connection is out of step from then on.
 */
extern int (*link_await)(int fd, struct error *error);

/* Returns a connected socket, or the negative errno of connect(). */
int link_connect(const char *path, struct error *error);
/* Exchanges versions, which must come first. */
int link_greet(int fd, uint32_t *revision, struct error *error);
/*
 * Sends a request and passes each reply to `sink`, which may be NULL, until the last one. Replies
 * that come unasked are passed too. After a sink's failure the rest are read and dropped.
 */
int link_call(int fd, const Pmcd__Request *request, const struct reply_sink *sink,
              struct error *error);
int link_receive(int fd, Pmcd__Reply **reply, struct error *error);
