/*
 * Decides when each request that needs the database gets its thread. That bounds the memory of all
 * together, and keeps one user from taking every place. It runs in the control loop.
 */
#pragma once

#include "control/daemon.h"

enum read_kind {
    READ_LIGHT,
    READ_PROFILE,   /* a report, a tree, an export and the like */
    READ_STATEMENT, /* the caller's own SQL */
};

/* The caller owns it, and sets all but `began_ns`. */
struct read_job {
    enum read_kind kind;
    uint32_t uid;
    bool is_confined;
    mailbox_call *work, *done; /* as for daemon_run_job */
    mailbox_call *evict;       /* must make `work` end soon */
    void *argument;
    _Atomic int64_t stalled_ns; /* how long `work` has waited for its client, in all */
    int64_t began_ns;
};

void read_queue_add(struct daemon *daemon, struct read_job *job);
/* Takes it out if it has not begun, and returns whether it did. */
bool read_queue_withdraw(struct daemon *daemon, struct read_job *job);
/* From `done`. */
void read_queue_finish(struct daemon *daemon, struct read_job *job);
