/* Inquiries that wait for an inspector. Their clients take turns. The caller does the locking. */
#pragma once

#include "inspect/inspector.h"

struct client_queue {
    uint64_t client;
    struct inquiry *first, *last;
};

/* Empty when zeroed. */
struct inquiry_queue {
    VEC(struct client_queue) clients; /* whose turn is next comes first */
};

typedef bool inquiry_test(const struct inquiry *inquiry, void *context);

void inquiry_queue_add(struct inquiry_queue *queue, struct inquiry *inquiry);
/* Removes the next inquiry that passes the test and returns it, or NULL. */
struct inquiry *inquiry_queue_take(struct inquiry_queue *queue, inquiry_test *test, void *context);
