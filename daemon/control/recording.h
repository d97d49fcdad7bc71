/* A recording's life as the control loop sees it. */
#pragma once

#include "control/connection.h"

struct recording {
    struct daemon *daemon;
    struct run run;
    struct store_totals totals;
    char *name, *target;
    Pmcd__Start *request; /* a copy */
    struct user owner;
    uint32_t client_pid; /* of who asked for it, or 0 */
    bool is_confined;
    const char *tracking;    /* as stored for this run */
    int64_t started_ns;      /* the first time */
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

    /* A persistent one lives through many runs. While it is paused, a job may be using `run`. */
    bool is_paused;
    const char *final_reason;    /* set once it is not to resume */
    struct error_sentence pause; /* why it is not running */
    struct event *resume_timer;
    int64_t stopped_ns;
};

/* Serves the connection's start request. Unless this fails, it calls connection_finish later. */
int recording_start(struct connection *connection, struct error *error);
/* `reason` is a constant, and `exit_code` is the command's or UNKNOWN. */
void recording_stop(struct recording *recording, const char *reason, int exit_code);
/* The same, except that a persistent one only pauses. */
void recording_halt(struct recording *recording, const char *reason, int exit_code);
/* For what comes up while it runs. A repeat is left out. */
void recording_add_notice(struct recording *recording, const char *text);
/* Valid until the recording changes. */
Pmcd__Recording *recording_describe(struct recording *recording);
bool recording_is_called(const struct recording *recording, const char *id_or_name);

static inline const char *recording_kind(const struct recording *recording)
{
    return recording->request->count ? "stat" : "record";
}

/* Stops the recordings that depend on a client that is gone. */
void recordings_forget_client(struct daemon *daemon, const struct connection *connection);

/* For persist.c. The first takes over `request`, and adds the recording to the daemon's. */
struct recording *recording_new(struct daemon *daemon, Pmcd__Start *request, struct user owner);
/* Begins a run. If that fails later, persist_pause is called for a persistent one that has run
 * before. */
int recording_launch(struct recording *recording, struct error *error);
/* Tells whoever waits that it has ended, and frees it. */
void recording_conclude(struct recording *ended);
void recording_free(struct recording *recording);
