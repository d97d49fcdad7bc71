/* libpfm4, behind a lock. */
#pragma once

#include "pmu/perf.h"

/* -ENOENT for an unknown event, -EINVAL for bad masks or modifiers; `reason` is a constant. */
int pfm_encode(const char *name, struct perf_event_attr *attr, const char **reason);
/* In that letter case. */
bool pfm_has_mask(const char *name, const char *wanted);

struct event_description {
    const char *name;   /* as it can be typed */
    const char *source; /* "software", "hardware", "tracepoint" or a PMU's name */
    const char *text;
};
typedef void event_visitor(void *context, const struct event_description *description);

/* Visits the native events of this machine, each mask by itself. */
void pfm_each_event(event_visitor *visit, void *context);
