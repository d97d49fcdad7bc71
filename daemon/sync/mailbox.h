/*
 * How the daemon's threads hand work to each other: each owns a mailbox, and others post calls for
 * it to make. Calls run in the order posted. Each sender bounds what it has under way.
 */
#pragma once

#include <stdint.h>

#include "base/thread.h"

typedef void mailbox_call(void *argument);
struct mailbox;

struct mailbox *mailbox_new(void);
void mailbox_free(struct mailbox *mailbox);
void mailbox_post(struct mailbox *mailbox, mailbox_call *call, void *argument);
/* Returns once the owner has made the call. Not for the control loop, which never waits. */
void mailbox_post_and_wait(struct mailbox *mailbox, mailbox_call *call, void *argument);

/* For the owner. The descriptor is readable while calls wait. */
int mailbox_fd(const struct mailbox *mailbox);
void mailbox_run(struct mailbox *mailbox);
/* Sleeps until there are calls or a monotonic deadline (0 for none) passes, then runs them. */
void mailbox_wait(struct mailbox *mailbox, int64_t deadline);

/* A call to post when some work is over. With no mailbox, the worker makes the call itself. */
struct completion {
    struct mailbox *mailbox;
    mailbox_call *call;
    void *argument;
};

static inline void completion_post(struct completion completion)
{
    if (completion.mailbox)
        mailbox_post(completion.mailbox, completion.call, completion.argument);
    else if (completion.call)
        completion.call(completion.argument);
}
