/* From one event's name, as a user types it, to what the kernel opens. */
#pragma once

#include "pmu/event.h"

#define EVENT_MODIFIERS "ukhUKpPIGHDeW"
enum { EVENT_LONGEST_NAME = 256 };

bool encode_is_modifiers(const char *text);
/* Fills in an event that has its name, which may change to the usual spelling. */
int encode_event(struct pmu_event *event, const char *sysfs, struct error *error);
/* The same for one whose samples BPF makes. */
void encode_traced(struct pmu_event *event, enum event_kind kind);
void encode_modifiers(struct pmu_event *event, const char *letters);
/* Visits every event that has a name here. */
void encode_each_event(const char *sysfs, event_visitor *visit, void *context);
