/* The socket's place in the filesystem. */
#pragma once

#include "base/error.h"

struct listener {
    int fd, lock; /* `lock` is -1 if the socket is systemd's */
    char *path;   /* NULL when closed */
};

/* Takes the socket that systemd passed, if it did. Otherwise it refuses if a daemon is there, and
 * replaces a socket that nobody listens on. */
int listener_open(struct listener *listener, const char *path, struct error *error);
void listener_close(struct listener *listener);
