/* A recording as the control loop sees it. lifecycle.h takes it from state to state. */
#pragma once

#include "control/connection.h"

/* Each but the last three waits for the one thing that its comment names. */
enum recording_state {
    RECORDING_OPENING,  /* a job that opens its events and adds its row */
    RECORDING_STARTING, /* the collector, to begin measuring */
    RECORDING_RUNNING,  /* the store, to have all of its run */
    RECORDING_CLOSING,  /* a job that closes its events */

    /* Only a persistent recording has these. */
    RECORDING_PAUSED,        /* a timer */
    RECORDING_REOPENING,     /* as OPENING */
    RECORDING_RESUMING,      /* as STARTING */
    RECORDING_STORING_PAUSE, /* a job that stores why it could not resume */
    RECORDING_STORING_END,   /* a job that stores that it will not */

    /* It is freed on reaching these. */
    RECORDING_REFUSED,     /* it never started */
    RECORDING_LEFT_PAUSED, /* for the next daemon to resume */
    RECORDING_ENDED,
};

struct recording {
    struct daemon *daemon;
    enum recording_state state;
    const char *end_reason;             /* a constant; set once it is to end for good */
    struct error failure;               /* of the latest try to open it */
    struct error_sentence pause_reason; /* of a persistent one that is not running */

    Pmcd__Start *request; /* a copy */
    char *name, *target;
    struct user owner;
    bool is_confined;
    uint32_t client_pid; /* of who asked for it, or 0 */
    struct run run;      /* a job or the collector uses it in the states that wait for those */
    struct store_totals totals;
    const char *tracking;    /* as stored for this run */
    int64_t started_ns;      /* the first time */
    int64_t stopped_ns;      /* the latest time */
    VEC(char *) event_names; /* the plan's */
    struct tally last_totals[MAX_CHANNELS];
    Pmcd__Recording description;

    struct connection *starter;       /* until its request is finished */
    struct connection *client;        /* whose end is this one's; NULL if it is detached */
    VEC(struct connection *) waiters; /* they asked to stop it */
    struct event *progress_timer, *resume_timer;
};

/* Takes over `request`, and adds the recording to the daemon's. */
struct recording *recording_new(struct daemon *daemon, Pmcd__Start *request, struct user owner);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)
/* Makes way for another run. */
void recording_clear_run(struct recording *recording);

/* For what comes up while it runs. A repeat is left out. */
void recording_add_notice(struct recording *recording, const char *text);
/* The same from the collector's thread, before the run has finished. */
void recording_post_notice(void *recording, const char *text);
/* Valid until the recording changes. */
Pmcd__Recording *recording_describe(struct recording *recording);
bool recording_is_called(const struct recording *recording, const char *id_or_name);

static inline const char *recording_kind(const struct recording *recording)
{
    return recording->request->count ? "stat" : "record";
}

/* Until then, clients do not see it. */
static inline bool recording_has_started(const struct recording *recording)
{
    return recording->state != RECORDING_OPENING && recording->state != RECORDING_STARTING;
}

static inline bool recording_is_with_collector(const struct recording *recording)
{
    return recording->state == RECORDING_STARTING || recording->state == RECORDING_RESUMING ||
           recording->state == RECORDING_RUNNING;
}
