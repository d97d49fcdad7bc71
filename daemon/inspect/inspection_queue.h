/* Inspections that wait for an inspector. Their clients take turns. The caller does the locking. */
#pragma once

#include "inspect/inspector.h"

struct client_queue {
    uint64_t client;
    struct inspection *first, *last;
};

/* Empty when zeroed. */
struct inspection_queue {
    VEC(struct client_queue) clients; /* whose turn is next comes first */
};

typedef bool inspection_test(const struct inspection *inspection, void *context);

void inspection_queue_add(struct inspection_queue *queue, struct inspection *inspection);
/* Removes the next inspection that passes the test and returns it, or NULL. */
struct inspection *inspection_queue_take(struct inspection_queue *queue, inspection_test *test,
                                         void *context);
