#include "inspect/inquiry_queue.h"

void inquiry_queue_add(struct inquiry_queue *queue, struct inquiry *inquiry)
{
    inquiry->next = NULL;
    vec_each(waiting, &queue->clients) {
        if (waiting->client == inquiry->client) {
            waiting->last->next = inquiry;
            waiting->last = inquiry;
            return;
        }
    }
    vec_add(&queue->clients, {inquiry->client, inquiry, inquiry});
}

static struct inquiry *take_from(struct client_queue *waiting, inquiry_test *test, void *context)
{
    for (struct inquiry *before = NULL, *it = waiting->first; it; before = it, it = it->next) {
        if (!test(it, context))
            continue;
        *(before ? &before->next : &waiting->first) = it->next;
        if (waiting->last == it)
            waiting->last = before;
        return it;
    }
    return NULL;
}

struct inquiry *inquiry_queue_take(struct inquiry_queue *queue, inquiry_test *test, void *context)
{
    vec_each(waiting, &queue->clients) {
        struct inquiry *taken = take_from(waiting, test, context);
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
