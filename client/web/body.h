/*
 * A response on its way from a worker to the server. The worker passes the body on as it grows, so
 * it is held only once, and can still be refused as a whole.
 */
#pragma once

#include "base/buffer.h"

/* The worker appends to `pending`. */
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
/* Passes on the rest, and frees it. */
int body_finish(struct body *body);
