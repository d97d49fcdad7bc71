/* What a recording measures, and how. */
#pragma once

#include "bpf/program.h"
#include "model/user.h"
#include "pmu/cgroup.h"
#include "pmu/condition.h"
#include "pmu/event.h"

enum method {
    METHOD_SAMPLE,
    METHOD_COUNT_CPUS,     /* a counter on each CPU */
    METHOD_COUNT_SWITCHES, /* likewise, read at each context switch to tell tasks apart */
    METHOD_COUNT_TASKS, /* a counter on each thread; those who inherit it report when they exit */
    METHOD_COUNT_TASK_CPUS, /* a counter on each thread for each CPU */
};
enum scope { SCOPE_CPUS, SCOPE_CGROUP, SCOPE_PROCESSES, SCOPE_THREADS, SCOPE_COMMAND };
/* How the processes of SCOPE_PROCESSES are found. Attaching then leaves them in `ids`. */
enum search { SEARCH_NONE, SEARCH_DESCENDANTS, SEARCH_NAME, SEARCH_USERS };
enum call_graph { CALL_GRAPH_DWARF, CALL_GRAPH_FP, CALL_GRAPH_NONE };
enum capture { CAPTURE_PERF, CAPTURE_AUTO, CAPTURE_BPF };
enum follow { FOLLOW_ALL, FOLLOW_THREADS, FOLLOW_NONE };

enum { PLAN_DEFAULT_STACK = 32768 }; /* for perf's own copy */

struct plan {
    enum method method;
    enum scope scope;
    id_list ids; /* sorted CPUs (none for all), pids or tids; or the command's pid */
    struct cgroup cgroup;
    char *name;   /* for SEARCH_NAME, a glob */
    id_list uids; /* sorted; for SEARCH_USERS, or to choose among the tasks of all CPUs */
    enum search search;
    uint32_t client_pid; /* of who asked for it, or 0 */
    enum follow follow;
    bool reads_scripts;
    bool splits_tasks;   /* threads that are still running need counts of their own */
    char *only;          /* a glob over the names of threads, or NULL */
    int64_t interval_ns; /* between readings; 0 if nobody cares */
    pmu_event_list events;
    event_names optional_events; /* lists of more, to follow those or the default; borrowed */
    event_names unsupported;     /* optional ones that were left out */
    uint64_t frequency, period;  /* both 0 for the default */
    enum call_graph call_graph;
    enum capture capture; /* as it was asked for */
    uint32_t stack_bytes; /* 0 for the default, until it is settled */
    bool reads_runtimes;
    bool skip_idle;
    bool names_events; /* so it gets no default, even if all were left out */
    bool adds_off_cpu; /* to the events that were named, or to the default */
    bool omits_wakers;
    int64_t least_wait;       /* shorter ones are sampled; 0 to take all */
    const char *heap_library; /* its path for a command, which has it preloaded; borrowed */
    const char *filter;       /* for tracepoints, or NULL; borrowed */
    event_names fields;       /* likewise borrowed */
    uint64_t burst_frequency; /* 0 for no bursts */
    int64_t burst_ns;
    struct condition burst_when;

    /* Under allow_users: only the owner's tasks, in user space, and within these quotas. */
    bool is_confined;
    struct user owner;
    uint64_t most_hz, most_threads;

    /* Set by plan_settle: */
    unsigned max_chain;
    struct capture_program *program; /* NULL unless BPF copies the stacks */
    struct capture_program *counter; /* the same in a plan that counts the hits of uprobes */
    struct tracer *tracer;           /* of either; NULL unless it traces */
    const char *cgroup_hierarchy;    /* if samples carry the ids of its cgroups, else NULL */
    const struct pmu_event *off_cpu; /* or NULL */
    /* If set, `clock` is not opened: it is the time for which `timekeeper` ran. */
    const struct pmu_event *clock, *timekeeper;
    bool reports_need_cpu; /* this kernel gives an inherited event a ring only if it is bound to a
                              CPU */
    bool kernel_is_hidden; /* we may sample it, but not learn its names */
    VEC(char *) notices;   /* where the outcome differs from what was asked */
    struct error last_notice; /* as its cause and its cure */
};

/*
 * Chooses the default event, completes each event's attributes, and tries them on this machine.
 * What must give way, such as too high a rate, is lowered with a notice.
 */
int plan_settle(struct plan *plan, struct error *error);
void plan_release(struct plan *plan);
__attribute__((format(printf, 2, 3))) void plan_notice(struct plan *plan, const char *format, ...);

/* The samples a second that one busy CPU takes, by a guess where that depends on the program. */
uint64_t plan_hz(const struct plan *plan);
/* A guess at what one busy CPU writes to perf's ring, and to that of the BPF program. */
uint64_t plan_bytes_per_second(const struct plan *plan);
uint64_t plan_bpf_bytes_per_second(const struct plan *plan);
/* What perf itself copies with the samples of any event; 0 if it does with none. */
uint32_t plan_perf_stack_bytes(const struct plan *plan);
/* The fixed weight of the event's samples, or 0 if the kernel varies it. */
uint64_t plan_period(const struct pmu_event *event);

/* Code asks these, and not which method it is. Only source/sources.c needs to know that. */
static inline bool plan_samples(const struct plan *plan)
{
    return plan->method == METHOD_SAMPLE;
}

static inline bool plan_gives_to_bpf(const struct plan *plan, const struct pmu_event *event)
{
    return plan->program && pmu_event_suits_bpf(event);
}

/* The first of that kind, or NULL. */
static inline const struct pmu_event *plan_event(const struct plan *plan, enum event_kind kind)
{
    vec_each(event, &plan->events)
        if (event->kind == kind)
            return event;
    return NULL;
}

static inline unsigned plan_channel(const struct plan *plan, enum event_kind kind)
{
    return plan_event(plan, kind) - plan->events.at;
}

static inline bool plan_traces(const struct plan *plan, unsigned tracing)
{
    return plan->tracer && (plan->tracer->tracing & tracing);
}

static inline bool plan_tracks_tasks(const struct plan *plan)
{
    return plan->method != METHOD_COUNT_CPUS;
}

static inline bool plan_reads_at_switches(const struct plan *plan)
{
    return plan->method == METHOD_COUNT_SWITCHES;
}

/* With one counter for each thread, whichever CPU it runs on. */
static inline bool plan_counts_on_threads(const struct plan *plan)
{
    return plan->method == METHOD_COUNT_TASKS;
}

static inline bool plan_is_per_cpu(const struct plan *plan)
{
    return plan->scope == SCOPE_CPUS || plan->scope == SCOPE_CGROUP;
}

static inline bool plan_attaches(const struct plan *plan)
{
    return plan->scope == SCOPE_PROCESSES || plan->scope == SCOPE_THREADS;
}

/* Whether its events are on CPUs, as they can be for a target of tasks too. */
static inline bool plan_opens_cpus(const struct plan *plan)
{
    return plan_is_per_cpu(plan) || plan_reads_at_switches(plan);
}

static inline bool plan_filters_users(const struct plan *plan)
{
    return plan->uids.len && plan_is_per_cpu(plan);
}

/* Whether its events count more than is wanted, so that their own totals will not do. */
static inline bool plan_discards(const struct plan *plan)
{
    vec_each(event, &plan->events)
        if (event->skips_idle)
            return true;
    return plan->only || plan->off_cpu || plan->tracer || plan_filters_users(plan) ||
           plan_opens_cpus(plan) != plan_is_per_cpu(plan);
}

static inline bool plan_covers_cpu(const struct plan *plan, uint32_t cpu)
{
    return plan->scope != SCOPE_CPUS || !plan->ids.len || id_list_has(&plan->ids, cpu);
}

static inline bool plan_needs_sample_rings(const struct plan *plan)
{
    return plan_samples(plan) || plan_reads_at_switches(plan);
}

/* Waking us for a fork costs the task time: worth it only to open its files, or a counter on it. */
static inline bool plan_wakes_for_tasks(const struct plan *plan)
{
    return plan_samples(plan) || plan->splits_tasks || plan->tracer;
}

/* At so low a rate, waking up costs more than the samples do, so the work is bunched. */
static inline bool plan_has_low_rate(const struct plan *plan)
{
    enum { MOST_HZ = 50 };
    return plan_samples(plan) && plan_is_per_cpu(plan) && plan_hz(plan) <= MOST_HZ;
}

bool plan_uses_pmu(const struct plan *plan);
/* Whether the two can want the same hardware counters at the same time. */
bool plan_competes(const struct plan *plan, const struct plan *other);
/* Whether a burst raises this event's rate. */
bool plan_bursts(const struct plan *plan, const struct pmu_event *event);
/* Adds those of one list. With `may_lack`, one that the machine lacks goes into `unsupported`. */
int plan_parse_events(struct plan *plan, const char *text, bool may_lack, struct error *error);
