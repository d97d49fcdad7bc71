/* Tracepoints, by way of tracefs. */
#pragma once

#include "base/buffer.h"
#include "pmu/pfm.h"

/* -ENOENT if there is no such tracepoint, -EACCES if tracefs is out of reach. */
int tracepoint_encode(const char *system, const char *name, struct perf_event_attr *attr);
/* The text that describes its fields. `event` is SYSTEM:NAME, with any modifiers. */
int tracepoint_read_format(const char *event, struct buffer *format);
void tracepoint_each_event(event_visitor *visit, void *context);
