/* stat -d and -M: which events they add on this machine, and the figures that follow. */
#pragma once

#include "pmcctl/metrics/sets.h"
#include "pmcctl/source/answer.h"

typedef VEC(char *) event_texts;

/* Each text is to be freed. */
int metrics_choose_events(const struct options *options, event_texts *events, struct error *error);

struct metric_result {
    const struct metric_set *set;
    size_t count;
    double values[METRIC_MOST_FORMULAS]; /* NaN where an event is missing or was not counted */
    char verdict[256];                   /* for top-down, a sentence; else empty */
};
typedef VEC(struct metric_result) metric_results;

/* Of each set all of whose events the recording asked for. */
void metrics_compute(const struct answer *totals, metric_results *results);
void metrics_print(const metric_results *results);
json_object *metrics_json(const metric_results *results);
