/* An event as the kernel opens it, and lists of them, in which some form groups. */
#pragma once

#include "model/sample.h"
#include "pmu/sysfs.h"

/* An event has one for each kind of core of a hybrid CPU, or for each unit of an uncore PMU. */
struct event_variant {
    struct perf_event_attr attr;
    id_list cpus; /* empty for all */
    uint32_t pmu; /* the type of that kind or unit; 0 if `cpus` is empty */
};

/* For all but the first two, BPF makes the samples, and perf's own event is a dummy. */
enum event_kind {
    EVENT_OF_PERF,
    EVENT_STACKS, /* a clock, for the threads that are running */
    EVENT_LONG_WAITS,
    EVENT_WAKERS,
    EVENT_SYSCALL,
    EVENT_PROBE,
    EVENT_ALLOC,
    EVENT_INUSE,
    EVENT_FREED,
};

/* One of a tracepoint's. */
struct event_field {
    char name[64];
    uint16_t offset, size;
    enum { FIELD_UNSIGNED, FIELD_SIGNED, FIELD_TEXT, FIELD_TEXT_ELSEWHERE } kind;
};

struct pmu_event {
    char *name;
    enum event_kind kind;
    VEC(struct event_field) fields;     /* that its samples keep */
    VEC(struct event_variant) variants; /* at least one */
    struct event_scale scale;
    uint64_t nominal_hz; /* if a fixed period stands in for a frequency */

    bool follows_leader;   /* in one group with the event before it */
    bool is_grouped;       /* with any other */
    bool is_weak;          /* its group may be split */
    bool is_optional;      /* it is left out if the machine lacks it */
    bool chose_modes;      /* the user said :u or :k */
    bool chose_guests;     /* or :G or :H */
    bool is_precise;       /* or :p or :P */
    bool lowers_precision; /* or :P */
    bool skips_idle;       /* its samples of the idle task are dropped */
    bool is_off_cpu;       /* its samples are where waits begin */
    bool is_uncore;        /* it counts for a whole package, never for a task */
    bool is_on_some_cores; /* a hybrid CPU has other kinds, which lack it */
    bool needs_slots;      /* Intel's top-down: it opens only under the event `slots` */
};
typedef VEC(struct pmu_event) pmu_event_list;
typedef VEC(char *) event_names;

/* Appends a list such as "cycles:u,{a,b},cpu/event=1/". `sysfs` is normally SYSFS_PMUS. */
int pmu_event_parse(const char *text, const char *sysfs, pmu_event_list *events,
                    struct error *error);
/* The same, but it passes over those that are in the list, and adds unknown ones to `missing`. */
int pmu_event_parse_optional(const char *text, const char *sysfs, pmu_event_list *events,
                             event_names *missing, struct error *error);
void pmu_event_release(struct pmu_event *event);
void pmu_event_list_free(pmu_event_list *events);

/* How many events the group has that begins at `first`. */
size_t pmu_event_group_size(const pmu_event_list *events, size_t first);
/* These keep the other events' groups as they are. */
struct pmu_event pmu_event_take(pmu_event_list *events, size_t index);
void pmu_event_put(pmu_event_list *events, size_t index, struct pmu_event event);
/* Makes each event of that group stand alone, but for those that cannot. */
void pmu_event_split_group(pmu_event_list *events, size_t first);

/* A group is opened once for each of these `pmu`s of its variants. `cpu` is -1 for any. */
void pmu_event_group_pmus(const struct pmu_event *first, size_t count, int cpu, id_list *pmus);
/* NULL if the event does not exist there. */
struct event_variant *pmu_event_on_pmu(const struct pmu_event *event, uint32_t pmu);
size_t pmu_event_units_on_cpu(const struct pmu_event *event, int cpu);

bool pmu_event_is_clock(const struct pmu_event *event);
/*
 * A program on a tracepoint would run for every task on the machine, and silence others' events.
 * On a precise event it could not learn how far the interrupt came after the sampled instruction.
 */
static inline bool pmu_event_suits_bpf(const struct pmu_event *event)
{
    return event->variants.at->attr.type != PERF_TYPE_TRACEPOINT && !event->is_precise;
}
static inline bool pmu_event_is_traced(const struct pmu_event *event)
{
    return event->kind > EVENT_STACKS;
}
/* See SCHEMA_DETAILS. */
static inline bool pmu_event_is_detail(const struct pmu_event *event)
{
    return event->kind == EVENT_WAKERS || event->kind == EVENT_FREED;
}
bool pmu_event_uses_pmu(const struct pmu_event *event);
const char *pmu_event_unit(const struct pmu_event *event);
