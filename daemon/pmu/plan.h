/* What a recording measures, and how. */
#pragma once

#include "pmu/event.h"

enum scope { SCOPE_CPUS, SCOPE_PROCESSES, SCOPE_THREADS, SCOPE_COMMAND };
enum call_graph { CALL_GRAPH_DWARF, CALL_GRAPH_FP, CALL_GRAPH_NONE };
enum follow { FOLLOW_ALL, FOLLOW_THREADS, FOLLOW_NONE };

enum { PLAN_DEFAULT_STACK = 32768, PLAN_LARGEST_STACK = 65528 };

struct plan {
    enum scope scope;
    id_list ids; /* sorted CPUs (none for all), pids or tids; or the command's pid */
    enum follow follow;
    pmu_event_list events;
    uint64_t frequency, period; /* both 0 for the default */
    enum call_graph call_graph;
    uint32_t stack_bytes;
    bool skip_idle;

    /* Set by plan_settle: */
    unsigned max_chain;
    bool kernel_is_hidden; /* we may sample it, but not learn its names */
    VEC(char *) notices;   /* where the outcome differs from what was asked */
};

/*
 * Chooses the default event, completes each event's attributes, and tries them on this machine.
 * What must give way, such as too high a rate, is lowered with a notice.
 */
int plan_settle(struct plan *plan, struct error *error);
void plan_release(struct plan *plan);
__attribute__((format(printf, 2, 3))) void plan_notice(struct plan *plan, const char *format, ...);

/* A guess at what one busy CPU writes to its ring. */
uint64_t plan_bytes_per_second(const struct plan *plan);
/* The fixed weight of the event's samples, or 0 if the kernel varies it. */
uint64_t plan_period(const struct pmu_event *event);

static inline bool plan_is_per_cpu(const struct plan *plan)
{
    return plan->scope == SCOPE_CPUS;
}
