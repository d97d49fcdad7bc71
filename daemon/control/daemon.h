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
    struct inspector *inspectors[2];
    const char *db_path;
    const char *config_path;   /* NULL for the usual one */
    struct config *config;     /* it outlives the database */
    struct error config_error; /* of the latest reload */
    int64_t started_ns;
    struct error connector; /* why it is silent; the code is 0 if it works */

    VEC(struct connection *) connections;
    VEC(struct recording *) recordings; /* from their start request until they are all stored */
    VEC(struct read_job *) readings, waiting_readings;
    VEC(struct temporary *) temporaries;
    bool readings_are_held; /* a timer will start the next */
    bool stall_check_is_due;
    unsigned jobs;
    bool is_private; /* it serves one client, and ends with it */
    atomic_bool is_ending;
    const char *end_reason; /* a constant, for its recordings; set with `is_ending` */
    bool was_told_to_end;   /* otherwise it ends to begin again, on a new database */
    unsigned reloads_wanted;
    atomic_uint unanswered_pings;
};

/* To be called when something that the end waits for is over. */
void daemon_check_end(struct daemon *daemon);

static inline const char *daemon_tracking(const struct daemon *daemon)
{
    return daemon->connector.code ? "perf" : "connector";
}

/* Runs `work` on a thread of its own, then `done`, if any, in the loop. Callers bound how many they
 * start.
 */
void daemon_run_job(struct daemon *daemon, mailbox_call *work, mailbox_call *done, void *argument);
