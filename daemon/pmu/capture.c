#include "pmu/capture.h"

#include "pmu/record.h"
#include "pmu/tracing.h"
#include "unwind/unwind.h"
#include "wire/wire.h"

_Static_assert((int)WIRE_LARGEST_STACK == (int)CAPTURE_LARGEST_STACK, "all that is asked is taken");

static bool has_event_for_bpf(const struct plan *plan)
{
    bool has_one = !plan->events.len || plan->adds_off_cpu;
    vec_each(event, &plan->events)
        has_one |= pmu_event_suits_bpf(event);
    return has_one && plan->call_graph == CALL_GRAPH_DWARF;
}

static bool samples_events(const struct plan *plan)
{
    bool has_one =
        !plan->events.len || plan->optional_events.len || (plan->adds_off_cpu && !plan->least_wait);
    vec_each(event, &plan->events)
        has_one |= !pmu_event_is_traced(event) && !(event->is_off_cpu && plan->least_wait);
    return has_one;
}

static int load(struct plan *plan, unsigned tracing, struct error *error)
{
    struct capture_needs needs = {plan->stack_bytes ?: CAPTURE_LARGEST_STACK, samples_events(plan),
                                  tracing};
    int result = capture_program_load(needs, &plan->program, error);
    if (result == 0 || !tracing || tracing_asker(plan))
        return result;
    struct error why = *error;
    needs.tracing = 0;
    TRY(capture_program_load(needs, &plan->program, error));
    plan_notice(plan, TRACING_MISSING "%s" CURE "%s", why.cause, why.cure);
    return 0;
}

static int try_bpf(struct plan *plan, unsigned tracing, struct error *error)
{
    bool is_required = plan->capture == CAPTURE_BPF;
    if (!has_event_for_bpf(plan))
        return is_required ? fail(error, EINVAL,
                                  "BPF copies stacks only for --call-graph dwarf, and not at "
                                  "tracepoints or precise events" CURE "leave out --capture bpf")
                           : 0;
    int result = load(plan, tracing, error);
    if (result < 0 && tracing_asker(plan))
        return error_prefix(error, "%s needs BPF: ", tracing_asker(plan));
    if (result < 0 && is_required)
        return error_prefix(error, "cannot capture with BPF: ");
    if (result < 0)
        plan_notice(plan, CAPTURE_MISSING "%s" CURE "%s", error->cause, error->cure);
    return 0;
}

int capture_settle(struct plan *plan, unsigned tracing, struct error *error)
{
    if (plan->capture != CAPTURE_PERF)
        TRY(try_bpf(plan, tracing, error));
    if (plan->call_graph != CALL_GRAPH_DWARF)
        return 0;
    if (plan->program) {
        plan->stack_bytes = plan->stack_bytes ?: CAPTURE_LARGEST_STACK;
        return 0;
    }
    if (plan->stack_bytes > RING_LARGEST_RECORD)
        plan_notice(plan, "copying %d bytes of each stack, which is the most that perf can",
                    WIRE_LARGEST_PERF_STACK);
    plan->stack_bytes = MIN(plan->stack_bytes ?: PLAN_DEFAULT_STACK, WIRE_LARGEST_PERF_STACK);
    return 0;
}

uint32_t capture_perf_stack_bytes(const struct plan *plan)
{
    return plan->stack_bytes == CAPTURE_LARGEST_STACK
               ? PLAN_DEFAULT_STACK
               : MIN(plan->stack_bytes, WIRE_LARGEST_PERF_STACK);
}

const char *capture_why_no_app_frames(const struct plan *plan)
{
    if (!plan->reads_runtimes)
        return "reading them is switched off; leave out --no-runtime-frames, and see the setting "
               "runtime_frames";
    if (plan->call_graph != CALL_GRAPH_DWARF)
        return "they come only with whole stacks; leave out --call-graph";
    return NULL;
}

const char *capture_why_no_interpreted_frames(const struct plan *plan)
{
    if (capture_why_no_app_frames(plan))
        return capture_why_no_app_frames(plan);
    if (!has_event_for_bpf(plan))
        return "they cannot be had at tracepoints or with :p; sample a plain software or hardware "
               "event";
    if (plan->capture == CAPTURE_PERF)
        return "they need BPF; leave out --capture perf";
    return plan->program ? NULL : "they need BPF; 'pmcctl doctor' tells how to get that";
}

uint64_t capture_sample_type(const struct plan *plan)
{
    return RECORD_BASE_TYPE | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
           PERF_SAMPLE_REGS_USER | (plan->cgroup_hierarchy ? PERF_SAMPLE_CGROUP : 0);
}

int capture_open_ring(const struct plan *plan, int cpu, uint64_t size, struct ring *ring)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_BPF_OUTPUT,
                                   .sample_period = 1,
                                   .sample_type = capture_sample_type(plan),
                                   .sample_regs_user = ARCH_PERF_REGISTERS,
                                   .sample_max_stack = MIN(plan->max_chain, TRACE_MAX_KERNEL),
                                   .exclude_callchain_user = 1,
                                   .exclude_callchain_kernel = 1,
                                   .watermark = 1,
                                   .wakeup_watermark = size / 4};
    vec_each(event, &plan->events)
        attr.exclude_callchain_kernel &= event->variants.at->attr.exclude_kernel;
    CLEANUP(ring_close) struct ring opened = {0};
    TRY(ring_open_event(&opened, attr, (struct perf_place){-1, cpu, false}, size));
    TRY(capture_program_set_ring(plan->program, cpu, opened.fd, opened.size));
    *ring = opened;
    opened = (struct ring){0};
    return 0;
}
