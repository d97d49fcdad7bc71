/* A recording from this client's side: start it, watch it and its command, and see it end. */
#pragma once

#include "pmcctl/answer.h"
#include "pmcctl/launch.h"

struct session {
    /* Set by the caller; the rest is zeroed. */
    struct options *options;
    /* Called about once a second while it runs, and once when it has ended. */
    int (*on_progress)(struct session *session, const Pmcd__Recording *recording,
                       struct error *error);
    int (*on_end)(struct session *session, const Pmcd__Recording *recording, struct error *error);

    struct source source;
    struct launch launch;
    char id[24];
    bool is_over;
};

/* Returns the exit status, or a failure. */
int session_run(struct session *session, struct error *error);
