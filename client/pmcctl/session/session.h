/* A recording from this client's side: start it, watch it and its command, and see it end. */
#pragma once

#include "pmcctl/session/launch.h"
#include "pmcctl/source/answer.h"

struct session {
    /* Set by the caller; the rest is zeroed. */
    struct options *options;
    /* Called about once a second while it runs, and once when it has ended. */
    int (*on_progress)(struct session *session, const Pmcd__Recording *recording,
                       struct error *error);
    int (*on_end)(struct session *session, const Pmcd__Recording *recording, struct error *error);
    /* If set, called after the last of the runs of -r, however that went. */
    int (*on_last_run)(struct session *session, struct error *error);
    int command_stdout; /* 0 for our own */

    struct source source;
    struct launch launch;
    char id[24];
    size_t notices_told;
    uint64_t runs; /* that have begun */
    bool is_over, shows_progress, is_interrupted;
};

/* Returns the exit status, or a failure. */
int session_run(struct session *session, struct error *error);
/* Fails if a recording that was asked to use BPF does not: an older daemon ignores the request. */
int session_check_capture(const Pmcd__Start *start, const Pmcd__Recording *recording,
                          struct error *error);
/* An `on_progress` that keeps one line up to date, if stderr is a terminal. */
int session_show_progress(struct session *session, const Pmcd__Recording *recording,
                          struct error *error);
