/* What only stat knows, beside what is stored: its command's times, and the runs of -r. */
#pragma once

#include "pmcctl/source/answer.h"

/* With the children that it waited for. Zeroed until it has ended. */
struct command_times {
    int64_t wall_ns, user_ns, system_ns;
};

/* Welford's running mean and sum of squared differences. */
struct series {
    size_t count;
    double mean, squares;
};

struct event_runs {
    char *event;
    struct series value, enabled_ns, running_ns;
};

/* Empty when zeroed. */
struct runs {
    id_list recordings;
    VEC(struct event_runs) events;
    struct series elapsed_ns, wall_ns, user_ns,
        system_ns; /* the last three, of commands that ended */
};

void runs_add(struct runs *runs, const struct answer *totals, int64_t elapsed_ns,
              struct command_times times);
/* Puts the means in the place of one run's totals. */
void runs_average(const struct runs *runs, struct answer *totals);
/* The standard error of that row's mean, in percent of it, as perf has it. NaN for a single run. */
double runs_spread(const struct runs *runs, const struct answer *totals, const Pmcd__Row *row);
void runs_print_times(const struct runs *runs);
void runs_put_json(const struct runs *runs, json_object *object);
void runs_release(struct runs *runs);
