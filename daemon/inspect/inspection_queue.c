#include "inspect/inspection_queue.h"

void inspection_queue_add(struct inspection_queue *queue, struct inspection *inspection)
{
    inspection->next = NULL;
    vec_each(waiting, &queue->clients) {
        if (waiting->client == inspection->client) {
            waiting->last->next = inspection;
            waiting->last = inspection;
            return;
        }
    }
    vec_add(&queue->clients, {inspection->client, inspection, inspection});
}

static struct inspection *take_from(struct client_queue *waiting, inspection_test *test,
                                    void *context)
{
    for (struct inspection *before = NULL, *it = waiting->first; it; before = it, it = it->next) {
        if (!test(it, context))
            continue;
        *(before ? &before->next : &waiting->first) = it->next;
        if (waiting->last == it)
            waiting->last = before;
        return it;
    }
    return NULL;
}

struct inspection *inspection_queue_take(struct inspection_queue *queue, inspection_test *test,
                                         void *context)
{
    vec_each(waiting, &queue->clients) {
        struct inspection *taken = take_from(waiting, test, context);
        if (!taken)
            continue;
        struct client_queue served = *waiting;
        memmove(waiting, waiting + 1, (vec_last(&queue->clients) - waiting) * sizeof(*waiting));
        *vec_last(&queue->clients) = served;
        queue->clients.len -= !served.first;
        return taken;
    }
    return NULL;
}
