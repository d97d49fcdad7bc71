/* The events that Linux names the same on every machine, as perf spells them. */
#pragma once

#include "pmu/pfm.h"

/* Encodes a name or alias in any letter case, and returns its usual spelling; else NULL. */
const char *generic_encode(const char *name, struct perf_event_attr *attr);
void generic_each_event(event_visitor *visit, void *context);
