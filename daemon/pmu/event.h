/* From what a user types after -e to what the kernel opens. */
#pragma once

#include "model/sample.h"
#include "pmu/pfm.h"

/* On a hybrid CPU a generic event has one variant for each kind of core. */
struct event_variant {
    struct perf_event_attr attr;
    id_list cpus; /* empty for all */
};

struct pmu_event {
    char *name;
    VEC(struct event_variant) variants; /* at least one */
    bool follows_leader;                /* in one group with the event before it */
    bool is_grouped;                    /* with any other */
    bool chose_modes;                   /* the user said :u or :k */
    bool is_off_cpu;                    /* its samples are where waits begin */
    bool is_uncore;                     /* it counts for a whole package, never for a task */
};
typedef VEC(struct pmu_event) pmu_event_list;

/* Appends a list such as "cycles:u,{a,b},cpu/event=1/". `sysfs` is normally SYSFS_PMUS. */
int pmu_event_parse(const char *text, const char *sysfs, pmu_event_list *events,
                    struct error *error);
void pmu_event_release(struct pmu_event *event);
void pmu_event_list_free(pmu_event_list *events);
/* Visits every event that has a name here. */
void pmu_event_each(const char *sysfs, event_visitor *visit, void *context);

/* NULL if the event does not exist on that CPU. */
const struct event_variant *pmu_event_on_cpu(const struct pmu_event *event, int cpu);
bool pmu_event_is_clock(const struct pmu_event *event);
/* A program on a tracepoint would run for every task on the machine, and silence others' events. */
static inline bool pmu_event_suits_bpf(const struct pmu_event *event)
{
    return event->variants.at->attr.type != PERF_TYPE_TRACEPOINT;
}
bool pmu_event_uses_pmu(const struct pmu_event *event);
const char *pmu_event_unit(const struct pmu_event *event);
