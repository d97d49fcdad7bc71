/* Tracepoints, by way of tracefs. */
#pragma once

#include "pmu/pfm.h"

/* -ENOENT if there is no such tracepoint, -EACCES if tracefs is out of reach. */
int tracepoint_encode(const char *system, const char *name, struct perf_event_attr *attr);
void tracepoint_each_event(event_visitor *visit, void *context);
