/*
 * A response on its way from a worker to the server. The worker passes the body on as it grows, and
 * ends with a trailer, so it is held only once, and can still be refused as a whole.
 */
#pragma once

#include <event2/buffer.h>
#include <stdbool.h>

#include "base/buffer.h"

/* The worker's side. It appends to `pending`. */
struct body {
    int fd;
    struct buffer pending;
    size_t passed; /* the bytes before `pending` */
    size_t start;  /* where the response begins; what came before is void */
};

/* Passes on what is pending, if that is much. */
int body_flush(struct body *body);
/* Voids all that has been added. */
void body_restart(struct body *body);
int body_finish(struct body *body, int status);

/* The server's side: turns all that a worker wrote into the body. False if it has no trailer. */
bool body_receive(struct evbuffer *written, int *status);
