/* The state of the control loop, which never waits on a disk, a file or a query. */
#pragma once

#include <event2/event.h>

#include "collect/collector.h"
#include "store/store.h"

struct daemon {
    struct event_base *base;
    struct mailbox *mailbox;
    struct store *store;
    struct collector *collector;
    const char *db_path;
    int64_t started_ns;
    struct error connector; /* why it is silent; the code is 0 if it works */

    VEC(struct connection *) connections;
    VEC(struct recording *) recordings; /* from their start request until they are all stored */
    VEC(struct reading *) waiting_readings;
    unsigned jobs, readings;
    bool is_private; /* it serves one client, and ends with it */
    bool is_ending;
};

/* Stops all recordings, and leaves the loop once they are stored. */
void daemon_end(struct daemon *daemon);
/* To be called when something that the end waits for is over. */
void daemon_check_end(struct daemon *daemon);

static inline const char *daemon_tracking(const struct daemon *daemon)
{
    return daemon->connector.code ? "perf" : "connector";
}

/* Runs `work` on a thread of its own, then `done` in the loop. Callers bound how many they start.
 */
void daemon_run_job(struct daemon *daemon, mailbox_call *work, mailbox_call *done, void *argument);
