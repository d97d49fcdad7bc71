#include "pmu/tracing.h"

#include "format/schema.h"
#include "pmu/encode.h"

static const struct {
    const char *asker;
    enum event_kind kind;
    unsigned tracing;
} needs[] = {
    {"'pmcctl stacks'", EVENT_STACKS, TRACE_LISTING},
    {"--syscalls", EVENT_SYSCALL, TRACE_CALLS},
    {"a uprobe", EVENT_PROBE, TRACE_HITS},
    {"--heap", EVENT_ALLOC, TRACE_HEAP},
};

const char *tracing_asker(const struct plan *plan)
{
    for (size_t i = 0; i < LENGTH(needs); i++)
        if (plan_event(plan, needs[i].kind))
            return needs[i].asker;
    return plan->least_wait ? "--min-wait" : NULL;
}

static int check_asker(const struct plan *plan, unsigned tracing, struct error *error)
{
    const char *asker = tracing_asker(plan);
    if (plan->is_confined)
        return fail(error, EACCES, "no permission: %s is for root and the daemon's group", asker);
    if (plan->scope == SCOPE_CPUS && plan->ids.len)
        return fail(error, EINVAL, "%s follows threads, and not CPUs" CURE "use -a in place of -C",
                    asker);
    vec_each(event, &plan->events)
        if (event->kind && event->is_grouped)
            return fail(error, EINVAL, "'%s' cannot be in a group" CURE "name it by itself",
                        event->name);
    if (plan_event(plan, EVENT_STACKS) && (plan->events.len > 1 || plan->adds_off_cpu))
        return fail(error, EINVAL,
                    "the event stacks goes with no other" CURE "use 'pmcctl stacks'");
    if (plan_samples(plan) &&
        (plan->capture == CAPTURE_PERF || plan->call_graph != CALL_GRAPH_DWARF))
        return fail(error, EINVAL,
                    "%s needs BPF, which copies whole stacks" CURE
                    "leave out --capture perf, and --call-graph fp or none",
                    asker);
    if (!plan_samples(plan) && tracing != TRACE_HITS)
        return fail(error, EINVAL,
                    "syscall, alloc and stacks are for record" CURE
                    "count calls with -e raw_syscalls:sys_enter, or with a uprobe");
    if (!plan_tracks_tasks(plan) && plan->scope == SCOPE_CGROUP)
        return fail(error, EINVAL,
                    "to probe a cgroup, pmcd must know its processes" CURE "add --by process");
    return 0;
}

int tracing_choose(const struct plan *plan, unsigned *tracing, struct error *error)
{
    *tracing = 0;
    for (size_t i = 0; i < LENGTH(needs); i++)
        *tracing |= plan_event(plan, needs[i].kind) ? needs[i].tracing : 0;
    if (tracing_asker(plan))
        TRY(check_asker(plan, *tracing, error));
    if (!plan_samples(plan)) {
        *tracing = *tracing ? TRACE_COUNTS : 0;
        return 0;
    }
    if (*tracing & TRACE_HEAP && plan_attaches(plan))
        *tracing |= TRACE_ALLOCATOR;
    bool has_waits = plan->adds_off_cpu;
    vec_each(event, &plan->events)
        has_waits |= event->is_off_cpu;
    if (has_waits && !plan->is_confined)
        *tracing |=
            TRACE_WAKINGS | TRACE_LISTING | (plan->least_wait ? TRACE_LONG_WAITS : TRACE_SWITCHES);
    return 0;
}

int tracing_start(struct plan *plan, unsigned tracing, struct error *error)
{
    if (tracing == TRACE_COUNTS &&
        capture_program_load((struct capture_needs){.tracing = tracing}, &plan->counter, error) < 0)
        return error_prefix(error, "a uprobe needs BPF: ");
    struct capture_program *program = plan->program ?: plan->counter;
    struct tracer *tracer = program ? capture_program_tracer(program) : NULL;
    if (!tracer || !tracer->tracing)
        return 0;
    volatile struct capture_settings *settings = tracer->settings;
    settings->covers = plan->scope == SCOPE_CPUS     ? COVERS_ALL
                       : plan->scope == SCOPE_CGROUP ? COVERS_CGROUP
                                                     : COVERS_LISTED;
    settings->follows_threads = plan->follow != FOLLOW_NONE;
    settings->follows_processes = plan->follow == FOLLOW_ALL;
    settings->counts_by_task = plan_tracks_tasks(plan);
    settings->omits_wakers = plan->omits_wakers;
    settings->daemon_pid = getpid();
    settings->least_wait = plan->least_wait;
    settings->probe_period = MIN(plan->period, INT32_MAX);
    if (tracer_start(tracer, plan->cgroup.fd, error) == 0) {
        plan->tracer = tracer;
        return 0;
    }
    if (tracing_asker(plan))
        return error_prefix(error, "%s does not work here: ", tracing_asker(plan));
    tracer_release(tracer);
    plan_notice(plan, TRACING_MISSING "%s" CURE "%s", error->cause, error->cure);
    return 0;
}

static int add_event(struct plan *plan, const char *name, enum event_kind kind, struct error *error)
{
    if (plan->events.len == MAX_CHANNELS)
        return fail(error, EINVAL,
                    "a recording takes at most %d events, and '%s' is one of them" CURE
                    "start another for the rest",
                    MAX_CHANNELS, name);
    struct pmu_event event = {mem_strdup(name)};
    encode_traced(&event, kind);
    pmu_event_put(&plan->events, plan->events.len, event);
    return 0;
}

int tracing_add_events(struct plan *plan, struct error *error)
{
    vec_each(event, &plan->events)
        if (event->is_off_cpu && plan_traces(plan, TRACE_LONG_WAITS))
            event->kind = EVENT_LONG_WAITS;
    if (plan_traces(plan, TRACE_HEAP)) {
        TRY(add_event(plan, SCHEMA_INUSE, EVENT_INUSE, error));
        TRY(add_event(plan, SCHEMA_FREED, EVENT_FREED, error));
    }
    return plan_traces(plan, TRACE_WAKINGS) && !plan->omits_wakers
               ? add_event(plan, SCHEMA_WAKERS, EVENT_WAKERS, error)
               : 0;
}
