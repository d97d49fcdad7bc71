/* A recording's life as the control loop sees it. */
#pragma once

#include "control/connection.h"

struct recording {
    struct daemon *daemon;
    struct run run;
    struct store_totals totals;
    char *name, *target;
    uid_t owner_uid;
    VEC(char *) event_names; /* the plan's */
    Pmcd__Recording description;
    struct tally last_totals[EVENT_MAX];

    struct connection *starter;       /* until its request is finished */
    struct connection *client;        /* whose end is this one's; NULL if it is detached */
    VEC(struct connection *) waiters; /* they asked to stop it */
    struct event *progress_timer;
    bool watched;

    struct error failure; /* of starting */
    bool is_with_collector, has_started, has_finished;
    const char *early_stop; /* the reason, if it was stopped before the collector had it */
};

/* Serves the connection's start request. Unless this fails, it calls connection_finish later. */
int recording_start(struct connection *connection, struct error *error);
/* `reason` is a constant, and `exit_code` is the command's or UNKNOWN. */
void recording_stop(struct recording *recording, const char *reason, int exit_code);
/* Valid until the recording changes. */
Pmcd__Recording *recording_describe(struct recording *recording);
bool recording_is_called(const struct recording *recording, const char *id_or_name);

static inline const char *recording_kind(const struct recording *recording)
{
    return recording->run.plan.method == METHOD_SAMPLE ? "record" : "stat";
}

/* Stops the recordings that depend on a client that is gone. */
void recordings_forget_client(struct daemon *daemon, const struct connection *connection);
