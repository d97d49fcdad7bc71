/* What stat -M counts on each kind of machine, and the formulas over those counts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define METRIC_GROUPS "topdown|cache|branch"
enum { METRIC_MOST_EVENTS = 12, METRIC_MOST_FORMULAS = 8 };

struct metric {
    const char *key;   /* for JSON, and for later formulas of the set */
    const char *words; /* for people, after the number */
    const char *formula;
    const char *bound; /* of top-down's stalls: what to say if this is the largest */
};

struct metric_set {
    const char *group;
    const char *cores; /* which kind of a hybrid CPU's it is for, or NULL */
    /* It suits a machine on which this file matches the glob. With none, it suits the rest. */
    const char *file, *glob;
    bool is_one_group; /* so that all are counted over the same instants */
    const char *events[METRIC_MOST_EVENTS];
    struct metric metrics[METRIC_MOST_FORMULAS];
};

extern const struct metric_set metric_sets[];
extern const size_t metric_set_count;
