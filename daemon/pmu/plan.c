#include "pmu/plan.h"

#include <ctype.h>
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
#include "pmu/fields.h"
#include "pmu/record.h"
#include "pmu/slots.h"
#include "pmu/tracing.h"
#include "pmu/trial.h"
#include "pmu/uncore.h"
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
    vec_each(name, &plan->unsupported)
        free(*name);
    vec_free(&plan->unsupported);
    vec_free(&plan->optional_events);
    vec_free(&plan->ids);
    vec_free(&plan->fields);
    plan->tracer = NULL;
    capture_program_free(TAKE(plan->program));
    capture_program_free(TAKE(plan->counter));
    cgroup_close(&plan->cgroup);
    condition_release(&plan->burst_when);
    free(TAKE(plan->only));
    free(TAKE(plan->name));
    vec_free(&plan->uids);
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

/* While any event has a frequency, the kernel keeps the tick running on every nohz_full CPU. */
static int spare_tickless_cpus(struct plan *plan, struct pmu_event *event,
                               struct perf_event_attr *attr, struct error *error)
{
    enum { USUAL_KHZ = 3000000, HIGHEST_KHZ = 6000000 };
    AUTO_BUFFER cpus = {0};
    if (!attr->freq || pmu_event_is_clock(event) || /* whose frequency the kernel makes a period */
        file_read_line(AT_FDCWD, "/sys/devices/system/cpu/nohz_full", &cpus) < 0 ||
        !isdigit((unsigned char)*buffer_text(&cpus)))
        return 0;
    if (attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES) {
        uint64_t khz =
            file_read_number("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", USUAL_KHZ);
        khz = plan->is_confined ? HIGHEST_KHZ : khz; /* so that the quota holds on any core */
        event->nominal_hz = attr->sample_freq;
        attr->freq = 0;
        attr->sample_period = MAX(khz * 1000 / event->nominal_hz, 1);
        plan_notice(plan,
                    "sampling every %" PRIu64
                    " cycles, since a frequency would keep the tick running on the nohz_full CPUs",
                    (uint64_t)attr->sample_period);
    } else if (plan->is_confined) {
        return fail(error, EACCES,
                    "sampling '%s' would keep the tick running on the nohz_full CPUs" CURE
                    "sample cycles or cpu-clock",
                    event->name);
    } else {
        plan_notice(plan,
                    "sampling '%s' at a frequency keeps the tick running on the nohz_full CPUs" CURE
                    "give a period with -c",
                    event->name);
    }
    return 0;
}

static void ask_for_samples(struct plan *plan, const struct pmu_event *event,
                            struct perf_event_attr *attr)
{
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
        /* Only the chain tells where the interrupt came, after a precise event's instruction. */
        attr->exclude_callchain_user = !event->is_precise;
    }
}

/* x86 ignores exclude_idle for hardware events, and arm64 refuses it, so their samples are sifted.
 */
static void settle_idle(struct plan *plan, struct pmu_event *event)
{
    bool is_wanted = event->skips_idle || plan->skip_idle, is_sifted = pmu_event_uses_pmu(event);
    vec_each(variant, &event->variants)
        variant->attr.exclude_idle = is_wanted && !is_sifted;
    event->skips_idle = is_wanted && is_sifted && plan->scope == SCOPE_CPUS;
    if (event->skips_idle && !plan_samples(plan)) {
        event->skips_idle = false;
        plan_notice(plan, "'%s' also counts while a CPU is idle: a PMU cannot leave that out",
                    event->name);
    }
}

static int prepare_event(struct plan *plan, struct pmu_event *event, struct error *error)
{
    TRY(confine_event(plan, event, error));
    TRY(uncore_settle(plan, event, error));
    if (event->is_off_cpu && (!plan_samples(plan) || (plan->scope == SCOPE_CPUS && plan->ids.len)))
        return fail(error, EINVAL,
                    "off-cpu is for record, and not with -C: a wait can end on any CPU");
    settle_idle(plan, event);
    vec_each(variant, &event->variants) {
        struct perf_event_attr *attr = &variant->attr;
        attr->disabled = 1;
        attr->sample_id_all = 1;
        attr->read_format = PERF_READING_FORMAT;
        attr->sample_type = RECORD_BASE_TYPE;
        if (!plan_samples(plan)) {
            attr->freq = attr->sample_period = attr->precise_ip = 0;
            continue;
        }
        if (pmu_event_is_traced(event))
            continue;
        choose_rate(plan, event, attr);
        TRY(spare_tickless_cpus(plan, event, attr, error));
        ask_for_samples(plan, event, attr);
    }
    return 0;
}

/* Completes and tries the events from `first` on. */
static int settle_events(struct plan *plan, size_t first, struct error *error)
{
    TRY(slots_lead(plan, first, error));
    for (size_t at = first; at < plan->events.len;) {
        int result = prepare_event(plan, &plan->events.at[at], error);
        TRY(result < 0 ? trial_leave_out(plan, at, error) : 0);
        at += result >= 0;
    }
    return trial_run(plan, first, error);
}

/* Adds the event if it works here. */
static int try_event(struct plan *plan, const char *name, struct error *error)
{
    TRY(pmu_event_parse(name, SYSFS_PMUS, &plan->events, error));
    int result = settle_events(plan, plan->events.len - 1, error);
    if (result < 0)
        pmu_event_release(&plan->events.at[--plan->events.len]);
    return result;
}

static int choose_event_to_sample(struct plan *plan, struct error *error)
{
    if (try_event(plan, "cycles", error) == 0)
        return 0;
    plan_notice(plan, SCHEMA_NO_CYCLES);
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

int plan_parse_events(struct plan *plan, const char *text, bool may_lack, struct error *error)
{
    /* What a glob matches, or the nearest name, could be a probe that tells what root looks into.
     */
    int result = plan->is_confined && strpbrk(text, "*?[")
                     ? fail_as(error, ERROR_UNKNOWN_EVENT, EINVAL, "it is a glob")
                     : pmu_event_parse_optional(text, SYSFS_PMUS, &plan->events,
                                                may_lack ? &plan->unsupported : NULL, error);
    if (result < 0 && plan->is_confined && error->id == ERROR_UNKNOWN_EVENT)
        return fail(error, EINVAL, "unknown event in '%.200s'" CURE "'pmcctl events' lists all",
                    text);
    return result;
}

static int add_optional_events(struct plan *plan, struct error *error)
{
    size_t first = plan->events.len;
    vec_each(text, &plan->optional_events)
        TRY(plan_parse_events(plan, *text, true, error));
    /* What these need has been loaded, and its asker checked, before now. */
    for (size_t i = first; i < plan->events.len; i++)
        if (plan->events.at[i].kind)
            return fail(error, EINVAL, "'%s' cannot be optional" CURE "name it with -e",
                        plan->events.at[i].name);
    TRY(settle_events(plan, first, error));
    AUTO_BUFFER names = {0};
    vec_each(name, &plan->unsupported)
        buffer_printf(&names, "%s%s", names.len ? ", " : "", *name);
    if (!plan->events.len)
        return fail(error, ENOTSUP,
                    "this machine has none of the events (%.500s)" CURE
                    "'pmcctl events' lists those that open",
                    names.at);
    if (names.len && plan_samples(plan)) /* counts show them in their rows */
        plan_notice(plan, "not supported here, and left out: %s", names.at);
    return 0;
}

static int settle_off_cpu(struct plan *plan, struct error *error)
{
    bool has_it = false;
    vec_each(event, &plan->events)
        has_it |= event->is_off_cpu;
    if (!has_it && plan->adds_off_cpu)
        TRY(try_event(plan, SCHEMA_OFF_CPU, error));
    TRY(tracing_add_events(plan, error));
    vec_each(event, &plan->events)
        plan->off_cpu = event->is_off_cpu ? event : plan->off_cpu;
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
        if (attr->type == PERF_TYPE_SOFTWARE && !event->is_grouped && !attr->exclusive &&
            !event->kind)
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

static uint64_t hz_of(const struct pmu_event *event)
{
    const struct perf_event_attr *attr = &event->variants.at->attr;
    if (event->kind == EVENT_INUSE || pmu_event_is_detail(event))
        return 0;
    return attr->freq                  ? attr->sample_freq
           : pmu_event_is_clock(event) ? SECOND / attr->sample_period
                                       : event->nominal_hz ?: GUESSED_HZ;
}

bool plan_bursts(const struct plan *plan, const struct pmu_event *event)
{
    return plan->burst_frequency && !event->is_off_cpu && !event->kind &&
           (event->variants.at->attr.freq || pmu_event_is_clock(event));
}

static int settle_bursts(struct plan *plan, struct error *error)
{
    if (!plan->burst_frequency)
        return 0;
    uint64_t limit =
        MIN(file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", TIMER_MAX_HZ),
            TIMER_MAX_HZ);
    if (plan->burst_frequency > limit) {
        plan_notice(plan,
                    "bursts are at %" PRIu64
                    " Hz: that is the most that kernel.perf_event_max_sample_rate allows",
                    limit);
        plan->burst_frequency = MAX(limit, 1);
    }
    bool has_one = false;
    vec_each(event, &plan->events) {
        if (plan_bursts(plan, event) && hz_of(event) >= plan->burst_frequency)
            return fail(error, EINVAL,
                        "a burst must be faster than the %" PRIu64 " Hz of '%s'" CURE
                        "raise it, or lower -F",
                        hz_of(event), event->name);
        has_one |= plan_bursts(plan, event);
    }
    return has_one ? 0
                   : fail(error, EINVAL,
                          "--burst needs an event that is sampled at a frequency" CURE
                          "use -e cpu-clock with -F");
}

int plan_settle(struct plan *plan, struct error *error)
{
    plan->max_chain =
        file_read_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH);
    TRY(settle_following(plan, error));
    unsigned tracing;
    TRY(tracing_choose(plan, &tracing, error));
    if (plan_samples(plan)) {
        plan->cgroup_hierarchy = cgroup_hierarchy_of_samples();
        TRY(capture_settle(plan, tracing, error));
    }
    TRY(tracing_start(plan, tracing, error));
    if (plan->events.len || plan->names_events)
        TRY(settle_events(plan, 0, error));
    else
        TRY((plan_samples(plan) ? choose_event_to_sample : choose_events_to_count)(plan, error));
    TRY(add_optional_events(plan, error));
    TRY(settle_off_cpu(plan, error));
    TRY(fields_settle(plan, error));
    TRY(settle_bursts(plan, error));
    TRY(trial_check_together(plan, error));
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
    return event->is_off_cpu || event->kind ? 0
           : !attr->freq                    ? attr->sample_period
           : pmu_event_is_clock(event)      ? SECOND / attr->sample_freq
                                            : 0;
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

/* For the size of rings. At a low rate they hold 2 s, which a burst does not need. */
static uint64_t ring_hz_of(const struct plan *plan, const struct pmu_event *event)
{
    uint64_t in_burst = plan_bursts(plan, event) ? plan->burst_frequency : 0;
    return MAX(hz_of(event), plan_has_low_rate(plan) ? in_burst / 8 : in_burst);
}

uint64_t plan_bytes_per_second(const struct plan *plan)
{
    enum { OTHER_FIELDS = 512 };
    if (!plan_samples(plan))
        return SWITCH_BYTES_PER_SECOND;
    uint64_t bytes = 0;
    vec_each(event, &plan->events) {
        if (!plan_gives_to_bpf(plan, event))
            bytes += ring_hz_of(plan, event) *
                     (OTHER_FIELDS + event->variants.at->attr.sample_stack_user);
        else if (event->is_off_cpu && !pmu_event_is_traced(event))
            bytes += SWITCH_BYTES_PER_SECOND / 2;
    }
    return bytes;
}

uint64_t plan_bpf_bytes_per_second(const struct plan *plan)
{
    enum { USUAL_SAMPLE = 4096 };
    uint64_t hz = 0;
    vec_each(event, &plan->events)
        hz += plan_gives_to_bpf(plan, event) ? ring_hz_of(plan, event) : 0;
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
