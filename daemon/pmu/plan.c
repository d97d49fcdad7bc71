#include "pmu/plan.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmu/capture.h"
#include "pmu/confine.h"
#include "pmu/exit_reports.h"
#include "pmu/record.h"
#include "pmu/sysfs.h"
#include "system/procfs.h"

enum {
    TASK_HZ = 999,
    CPU_HZ = 99,
    GUESSED_HZ = 8000,
    TIMER_MAX_HZ = 100000,
    SWITCH_BYTES_PER_SECOND = 20 << 20
};

void plan_notice(struct plan *plan, const char *format, ...)
{
    struct error fields;
    va_list arguments;
    va_start(arguments, format);
    error_set_va(&fields, 0, format, arguments);
    va_end(arguments);
    struct error_sentence sentence = error_sentence(&fields);
    vec_each(notice, &plan->notices)
        if (strcmp(*notice, sentence.text) == 0)
            return;
    vec_add(&plan->notices, mem_strdup(sentence.text));
    plan->last_notice = fields;
}

void plan_release(struct plan *plan)
{
    vec_each(notice, &plan->notices)
        free(*notice);
    vec_free(&plan->notices);
    vec_free(&plan->ids);
    capture_program_free(TAKE(plan->program));
    cgroup_close(&plan->cgroup);
    free(TAKE(plan->only));
    pmu_event_list_free(&plan->events);
}

static void choose_rate(struct plan *plan, const struct pmu_event *event,
                        struct perf_event_attr *attr)
{
    if (!attr->sample_period) { /* else the event's own name gave one */
        bool every_hit = attr->type == PERF_TYPE_TRACEPOINT && !plan->frequency;
        attr->freq = !plan->period && !every_hit;
        attr->sample_period = !attr->freq ? MAX(plan->period, 1)
                                          : plan->frequency ?: (uint64_t)(plan_is_per_cpu(plan) ? CPU_HZ : TASK_HZ);
    }
    uint64_t limit = file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", TIMER_MAX_HZ);
    limit = MAX(pmu_event_is_clock(event) ? MIN(limit, TIMER_MAX_HZ) : limit, 1);
    uint64_t hz = attr->freq                  ? attr->sample_freq
                  : pmu_event_is_clock(event) ? SECOND / attr->sample_period
                                              : 0;
    if (hz > limit) {
        plan_notice(plan,
                    "sampling at %" PRIu64 " Hz, not %" PRIu64 ": that is the most that "
                    "kernel.perf_event_max_sample_rate allows",
                    limit, hz);
        attr->freq = 1;
        attr->sample_freq = limit;
    }
}

static void ask_for_samples(struct plan *plan, const struct pmu_event *event,
                            struct perf_event_attr *attr)
{
    choose_rate(plan, event, attr);
    attr->sample_type = RECORD_BASE_TYPE | PERF_SAMPLE_IP;
    /* Asked for its period, a software event ignores a fixed one and samples every hit. */
    if (attr->freq || pmu_event_is_clock(event))
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (plan->cgroup_hierarchy)
        attr->sample_type |= PERF_SAMPLE_CGROUP;
    if (plan_gives_to_bpf(plan, event)) /* whose own records have the rest */
        return;
    if (plan->call_graph != CALL_GRAPH_NONE)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (plan->call_graph == CALL_GRAPH_DWARF) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = ARCH_PERF_REGISTERS;
        attr->sample_stack_user = capture_perf_stack_bytes(plan);
        attr->exclude_callchain_user = 1;
    }
}

static int try_variant(struct plan *plan, const struct pmu_event *event,
                       struct event_variant *variant, struct error *error)
{
    struct perf_event_attr *attr = &variant->attr;
    struct perf_place place = {event->is_uncore ? -1 : 0,
                               variant->cpus.len ? (int)variant->cpus.at[0] : -1, false};
    /* Newer kernels refuse an ordinary user the kernel's call chain, even where it would be empty.
     */
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    AUTO_CLOSE int fd = perf_open(attr, place, -1);
    if (fd == -EACCES && !attr->exclude_kernel && !event->chose_modes && !event->is_uncore &&
        !perf_happens_in_kernel(attr)) {
        attr->exclude_kernel = attr->exclude_callchain_kernel = attr->exclude_hv = 1;
        fd = perf_open(attr, place, -1);
        if (fd >= 0)
            plan_notice(plan, "measuring user space only: the kernel's share needs root, or "
                              "kernel.perf_event_paranoid at 1 or less");
    }
    if ((fd == -EINVAL || fd == -EOPNOTSUPP) && attr->exclude_guest) {
        attr->exclude_guest = 0; /* libpfm4's default, which some PMUs cannot honour */
        fd = perf_open(attr, place, -1);
    }
    return fd < 0 ? perf_explain(fd, event->name, attr, place, error) : 0;
}

static int settle_event(struct plan *plan, struct pmu_event *event, struct error *error)
{
    TRY(confine_event(plan, event, error));
    if (event->is_uncore && (plan->scope != SCOPE_CPUS || plan_reads_at_switches(plan)))
        return fail(error, EINVAL,
                    "'%s' counts for a whole package, not for a task" CURE "use it with -a",
                    event->name);
    if (event->is_off_cpu && (!plan_samples(plan) || (plan->scope == SCOPE_CPUS && plan->ids.len)))
        return fail(error, EINVAL,
                    "off-cpu is for record, and not with -C: a wait can end on any CPU");
    vec_each(variant, &event->variants) {
        struct perf_event_attr *attr = &variant->attr;
        attr->disabled = 1;
        attr->sample_id_all = 1;
        attr->read_format = PERF_READING_FORMAT;
        attr->exclude_idle |= plan->skip_idle && !pmu_event_uses_pmu(event);
        attr->sample_type = RECORD_BASE_TYPE;
        if (plan_samples(plan))
            ask_for_samples(plan, event, attr);
        else
            attr->freq = attr->sample_period = attr->precise_ip = 0;
        TRY(try_variant(plan, event, variant, error));
    }
    return 0;
}

/* Adds the event if it works here. */
static int try_event(struct plan *plan, const char *name, struct error *error)
{
    TRY(pmu_event_parse(name, SYSFS_PMUS, &plan->events, error));
    int result = settle_event(plan, vec_last(&plan->events), error);
    if (result < 0)
        pmu_event_release(&plan->events.at[--plan->events.len]);
    return result;
}

static int choose_event_to_sample(struct plan *plan, struct error *error)
{
    if (try_event(plan, "cycles", error) == 0)
        return 0;
    plan_notice(plan, "this machine cannot sample cycles; using cpu-clock");
    return try_event(plan, "cpu-clock", error);
}

static int choose_events_to_count(struct plan *plan, struct error *error)
{
    static const char *const usual[] = {"context-switches", "cpu-migrations", "page-faults",
                                        "cycles",           "instructions",   "branches",
                                        "branch-misses"};
    TRY(try_event(plan, plan_is_per_cpu(plan) ? "cpu-clock" : "task-clock", error));
    AUTO_BUFFER missing = {0};
    for (size_t i = 0; i < LENGTH(usual); i++)
        if (try_event(plan, usual[i], error) < 0)
            buffer_printf(&missing, "%s%s", missing.len ? ", " : "", usual[i]);
    if (missing.len)
        plan_notice(plan, "not available here: %s", missing.at);
    return 0;
}

static int settle_off_cpu(struct plan *plan, struct error *error)
{
    vec_each(event, &plan->events)
        plan->off_cpu = event->is_off_cpu ? event : plan->off_cpu;
    if (plan->off_cpu || !plan->adds_off_cpu)
        return 0;
    TRY(try_event(plan, SCHEMA_OFF_CPU, error));
    plan->off_cpu = vec_last(&plan->events);
    return 0;
}

static int settle_following(struct plan *plan, struct error *error)
{
    struct perf_event_attr attr = perf_dummy();
    attr.inherit = attr.inherit_thread = 1;
    AUTO_CLOSE int fd = plan->follow == FOLLOW_THREADS
                            ? perf_open(&attr, (struct perf_place){0, -1, false}, -1)
                            : -1;
    if (fd == -EINVAL)
        return fail(error, ENOTSUP, "--follow threads needs Linux 5.13" CURE "use all or none");
    return 0;
}

static bool reports_need_cpu(void)
{
    struct perf_place self = {0, -1, false};
    struct perf_event_attr attr = perf_dummy();
    attr.inherit = attr.disabled = 1;
    AUTO_CLOSE int fd = perf_open(&attr, self, -1);
    CLEANUP(ring_close) struct ring ring = {0};
    return ring_open(&ring, self, 0, 1) < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring.fd) < 0;
}

/*
 * Every event is copied at every fork, so one less is worth having. A software event runs exactly
 * while its task does, which is what task-clock counts. Only a command's times start from zero.
 */
static void find_timekeeper(struct plan *plan)
{
    const struct pmu_event *clock = NULL, *other = NULL;
    vec_each(event, &plan->events) {
        const struct perf_event_attr *attr = &event->variants.at->attr;
        if (attr->type == PERF_TYPE_SOFTWARE && !event->is_grouped && !attr->exclusive)
            *(attr->config == PERF_COUNT_SW_TASK_CLOCK ? &clock : &other) = event;
    }
    if (clock && other && plan_counts_on_threads(plan) && plan->scope == SCOPE_COMMAND) {
        plan->clock = clock;
        plan->timekeeper = other;
    }
}

static void check_kernel_names(struct plan *plan)
{
    bool samples_kernel = false;
    vec_each(event, &plan->events)
        samples_kernel |= !event->variants.at->attr.exclude_kernel;
    plan->kernel_is_hidden = !samples_kernel || !procfs_kernel_text_start();
    if (samples_kernel && plan->kernel_is_hidden)
        plan_notice(plan,
                    "kernel symbols are hidden, so the kernel shows as one frame" CURE "give pmcd "
                    "CAP_SYSLOG, with kernel.kptr_restrict at 1 or less");
}

int plan_settle(struct plan *plan, struct error *error)
{
    plan->max_chain =
        file_read_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH);
    TRY(settle_following(plan, error));
    if (plan_samples(plan)) {
        plan->cgroup_hierarchy = cgroup_hierarchy_of_samples();
        TRY(capture_settle(plan, error));
    }
    vec_each(event, &plan->events)
        TRY(settle_event(plan, event, error));
    if (!plan->events.len)
        TRY((plan_samples(plan) ? choose_event_to_sample : choose_events_to_count)(plan, error));
    TRY(settle_off_cpu(plan, error));
    TRY(confine_check_rate(plan, error));
    if (plan_samples(plan))
        check_kernel_names(plan);
    exit_reports_settle(plan);
    find_timekeeper(plan);
    plan->reports_need_cpu = plan_counts_on_threads(plan) && reports_need_cpu();
    return 0;
}

uint64_t plan_period(const struct pmu_event *event)
{
    const struct perf_event_attr *attr = &event->variants.at->attr;
    return event->is_off_cpu           ? 0
           : !attr->freq               ? attr->sample_period
           : pmu_event_is_clock(event) ? SECOND / attr->sample_freq
                                       : 0;
}

static uint64_t hz_of(const struct pmu_event *event)
{
    const struct perf_event_attr *attr = &event->variants.at->attr;
    return attr->freq                  ? attr->sample_freq
           : pmu_event_is_clock(event) ? SECOND / attr->sample_period
                                       : GUESSED_HZ;
}

uint64_t plan_hz(const struct plan *plan)
{
    uint64_t hz = 0;
    vec_each(event, &plan->events)
        hz += hz_of(event);
    return hz;
}

uint32_t plan_perf_stack_bytes(const struct plan *plan)
{
    uint32_t bytes = 0;
    vec_each(event, &plan->events)
        bytes = MAX(bytes, event->variants.at->attr.sample_stack_user);
    return bytes;
}

uint64_t plan_bytes_per_second(const struct plan *plan)
{
    enum { OTHER_FIELDS = 512 };
    if (!plan_samples(plan))
        return SWITCH_BYTES_PER_SECOND;
    uint64_t bytes = 0;
    vec_each(event, &plan->events) {
        if (!plan_gives_to_bpf(plan, event))
            bytes += hz_of(event) * (OTHER_FIELDS + event->variants.at->attr.sample_stack_user);
        else if (event->is_off_cpu)
            bytes += SWITCH_BYTES_PER_SECOND / 2;
    }
    return bytes;
}

uint64_t plan_bpf_bytes_per_second(const struct plan *plan)
{
    enum { USUAL_SAMPLE = 4096 };
    uint64_t hz = 0;
    vec_each(event, &plan->events)
        hz += plan_gives_to_bpf(plan, event) ? hz_of(event) : 0;
    return hz * USUAL_SAMPLE;
}

bool plan_uses_pmu(const struct plan *plan)
{
    vec_each(event, &plan->events)
        if (pmu_event_uses_pmu(event))
            return true;
    return false;
}

bool plan_competes(const struct plan *plan, const struct plan *other)
{
    if (!plan_uses_pmu(plan) || !plan_uses_pmu(other))
        return false;
    if (plan_is_per_cpu(plan) != plan_is_per_cpu(other) || !plan->ids.len || !other->ids.len)
        return true;
    vec_each(id, &plan->ids)
        if (id_list_has(&other->ids, *id))
            return true;
    return false;
}
