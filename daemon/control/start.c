#include "control/start.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/text.h"
#include "control/children.h"
#include "control/target.h"
#include "pmu/confine.h"
#include "pmu/trial.h"

enum { LONGEST_NAME = 128, MAX_LABELS = 64, LONGEST_LABEL = 1024, MAX_EVENT_PARTS = 512 };
static const char *const call_graph_names[] = {
    [CALL_GRAPH_DWARF] = "dwarf", [CALL_GRAPH_FP] = "fp", [CALL_GRAPH_NONE] = "none"};

static size_t count_parts(char *const *lists, size_t count)
{
    size_t parts = count;
    for (size_t i = 0; i < count; i++)
        for (const char *comma = lists[i]; (comma = strchr(comma, ',')); comma++)
            parts++;
    return parts;
}

static int check_texts(const Pmcd__Start *request, struct error *error)
{
    const char *name = request->name;
    if (*name && (strlen(name) > LONGEST_NAME || !text_is_clean(name) ||
                  !name[strspn(name, "0123456789")] || *name == '-'))
        return fail(error, EINVAL,
                    "a recording's name must be printable text of at most %d bytes that is not a "
                    "number and does not start with '-'" CURE "choose another",
                    LONGEST_NAME);
    /* Optional ones may repeat, and each takes time to look up. */
    if (count_parts(request->events, request->n_events) +
            count_parts(request->optional_events, request->n_optional_events) >
        MAX_EVENT_PARTS)
        return fail(error, EINVAL,
                    "a recording takes at most %d events" CURE "start another for the rest",
                    MAX_CHANNELS);
    if (request->n_labels > MAX_LABELS)
        return fail(error, EINVAL, "a recording takes at most %d labels", MAX_LABELS);
    for (size_t i = 0; i < request->n_labels; i++) {
        const Pmcd__Label *label = request->labels[i];
        if (!*label->key || strlen(label->key) + strlen(label->value) > LONGEST_LABEL ||
            !text_is_clean(label->key) || !text_is_clean(label->value))
            return fail(error, EINVAL,
                        "a label must be KEY=VALUE, in at most %d bytes of printable text",
                        LONGEST_LABEL);
    }
    return 0;
}

static int check_sampling(struct plan *plan, const Pmcd__Start *request, struct error *error)
{
    static const enum capture captures[] = {[PMCD__START__CAPTURE__CAPTURE_AUTO] = CAPTURE_AUTO,
                                            [PMCD__START__CAPTURE__CAPTURE_BPF] = CAPTURE_BPF,
                                            [PMCD__START__CAPTURE__CAPTURE_PERF] = CAPTURE_PERF};
    if (request->frequency && request->period)
        return fail(error, EINVAL, "give a frequency (-F) or a period (-c), not both");
    if (request->frequency > INT32_MAX || request->period > INT64_MAX)
        return fail(error, EINVAL, "the frequency or period is out of range" CURE "try -F 999");
    if ((unsigned)request->call_graph >= LENGTH(call_graph_names) ||
        request->stack_bytes > WIRE_LARGEST_STACK)
        return fail(error, EINVAL,
                    "--call-graph takes dwarf[,BYTES] with at most %d bytes, fp or none",
                    WIRE_LARGEST_STACK);
    if ((unsigned)request->capture >= LENGTH(captures))
        return fail(error, EINVAL, "--capture takes auto, bpf or perf");
    plan->capture = captures[request->capture];
    plan->reads_runtimes &= !request->no_runtime_frames;
    plan->frequency = request->frequency;
    plan->period = request->period;
    plan->call_graph = (enum call_graph)request->call_graph;
    if (plan->call_graph == CALL_GRAPH_DWARF)
        plan->stack_bytes = roundup(request->stack_bytes, 8);
    plan->skip_idle = request->skip_idle;
    if (request->least_wait_ns < 0 || request->least_wait_ns > SECOND)
        return fail(error, EINVAL, "--min-wait is out of range" CURE "the longest is 1s");
    plan->adds_off_cpu = request->off_cpu || request->least_wait_ns;
    plan->least_wait = request->least_wait_ns;
    plan->omits_wakers = request->no_wakers;
    plan->heap_library = *request->heap_library ? request->heap_library : NULL;
    return 0;
}

static char *copy_bytes(ProtobufCBinaryData bytes)
{
    return mem_strndup((const char *)bytes.data, bytes.len);
}

static int check_following(struct plan *plan, const Pmcd__Start *request, struct error *error)
{
    static const enum follow choices[] = {[PMCD__START__FOLLOW__FOLLOW_ALL] = FOLLOW_ALL,
                                          [PMCD__START__FOLLOW__FOLLOW_THREADS] = FOLLOW_THREADS,
                                          [PMCD__START__FOLLOW__FOLLOW_NONE] = FOLLOW_NONE};
    if ((unsigned)request->follow >= LENGTH(choices) || request->only.len > LONGEST_NAME)
        return fail(error, EINVAL, "--follow takes all, threads or none, and --only a short glob");
    plan->follow = request->follow                ? choices[request->follow]
                   : plan->scope == SCOPE_THREADS ? FOLLOW_NONE
                                                  : FOLLOW_ALL;
    if (plan->follow != FOLLOW_ALL && plan_is_per_cpu(plan))
        return fail(error, EINVAL,
                    "--follow is for commands, processes and threads" CURE
                    "choose among a CPU's tasks with --only");
    plan->only = request->only.len ? copy_bytes(request->only) : NULL;
    return 0;
}

static int check_counting(struct plan *plan, const Pmcd__Start *request, struct error *error)
{
    bool by_cpu = request->by == PMCD__COUNTS__BY__CPU;
    plan->splits_tasks = plan->only || plan_filters_users(plan) || (request->by && !by_cpu);
    plan->interval_ns = request->interval_ns;
    plan->call_graph = CALL_GRAPH_NONE;
    if (plan->interval_ns &&
        (plan->interval_ns < 10 * MILLISECOND || plan->interval_ns > INT64_MAX / 4))
        return fail(error, EINVAL, "the interval is out of range" CURE "the shortest is -I 10ms");
    if (plan_is_per_cpu(plan))
        plan->method = plan->splits_tasks ? METHOD_COUNT_SWITCHES : METHOD_COUNT_CPUS;
    else if (by_cpu && plan->only)
        return fail(error, EINVAL,
                    "a task's counts can be split by CPU or by name, not both" CURE
                    "add -a, or drop --only");
    else
        plan->method = by_cpu ? METHOD_COUNT_TASK_CPUS : METHOD_COUNT_TASKS;
    return 0;
}

static int check_bursts(struct recording *recording, struct error *error)
{
    const Pmcd__Start *request = recording->request;
    struct plan *plan = &recording->run.plan;
    if (!request->burst_frequency && !request->burst_ns && !*request->burst_when)
        return 0;
    if (!request->persist || request->count || !request->burst_frequency || !*request->burst_when)
        return fail(error, EINVAL,
                    "--burst and --when go together, and with record --persist" CURE
                    "try -a -F 19 --persist --burst 999,5s --when 'cpu>80%%'");
    if (request->burst_ns < 100 * MILLISECOND || request->burst_ns > 5 * MINUTE)
        return fail(error, EINVAL, "a burst's length is out of range" CURE "give 100ms to 5m");
    plan->burst_frequency = request->burst_frequency;
    plan->burst_ns = request->burst_ns;
    condition_release(&plan->burst_when);
    return condition_parse(&plan->burst_when, request->burst_when, error);
}

static int check_persistence(const struct recording *recording, struct error *error)
{
    if (!recording->request->persist)
        return 0;
    if (!plan_is_per_cpu(&recording->run.plan) || recording->request->command_pid)
        return fail(error, EINVAL,
                    "--persist is for what outlives a reboot: -a, -C, -G or -u, without a command");
    if (recording->daemon->is_private)
        return fail(error, ENOTSUP,
                    "--persist needs a daemon that stays" CURE
                    "start one with 'systemctl start pmcd'");
    return 0;
}

static void apply_settings(struct recording *recording)
{
    const struct config *config = recording->daemon->config;
    struct plan *plan = &recording->run.plan;
    plan->is_confined = recording->is_confined;
    plan->owner = recording->owner;
    plan->most_hz = config->user_frequency;
    plan->most_threads = config->user_threads;
    plan->reads_runtimes = config->runtime_frames;
    plan->reads_scripts = config->arguments != ARGUMENTS_NONE;
    plan->client_pid = recording->client_pid;
    recording->run.arguments = config->arguments;
}

int start_check(struct recording *recording, struct error *error)
{
    const Pmcd__Start *request = recording->request;
    apply_settings(recording);
    struct run *run = &recording->run;
    AUTO_BUFFER description = {0};
    TRY(check_texts(request, error));
    TRY(target_check(recording, &description, error));
    TRY(check_following(&run->plan, request, error));
    TRY((request->count ? check_counting : check_sampling)(&run->plan, request, error));
    if (run->plan.only)
        buffer_printf(&description, ", only %s", run->plan.only);
    if (request->duration_ns < 0 || request->duration_ns > INT64_MAX / 2)
        return fail(error, EINVAL,
                    "the duration is out of range" CURE "leave it out to record until stopped");
    TRY(check_persistence(recording, error));
    TRY(check_bursts(recording, error));
    if (recording->client && recording->client->in_other_pid_namespace &&
        (!plan_is_per_cpu(&run->plan) || request->command_pid))
        return fail(
            error, ENOTSUP,
            "the daemon is in another pid namespace, where your pids mean other processes" CURE
            "run pmcctl beside the daemon, or without one: pmcctl --db FILE record");
    int64_t elapsed = recording->started_ns ? MAX(clock_unix() - recording->started_ns, 0) : 0;
    run->duration_ns = request->duration_ns ? MAX(request->duration_ns - elapsed, 1) : 0;
    run->command_pid = request->command_pid;
    free(recording->target);
    struct buffer clean = {0};
    text_add_clean(&clean, description.at, description.len);
    recording->target = clean.at;
    return 0;
}

static int begin_storing(struct recording *recording, const Pmcd__Start *request,
                         struct error *error)
{
    const struct plan *plan = &recording->run.plan;
    size_t size = WIRE_HEADER;
    AUTO_FREE uint8_t *packed = request->persist ? wire_pack(&request->base, &size) : NULL;
    struct recording_info info = {
        .name = recording->name,
        .kind = recording_kind(recording),
        .target = recording->target,
        .call_graph = plan_samples(plan) ? call_graph_names[plan->call_graph] : NULL,
        .tracking = recording->tracking,
        .capture = plan->program ? "bpf" : NULL,
        .owner_uid = recording->owner.uid,
        .is_confined = recording->is_confined,
        .interval_ns = request->count ? plan->interval_ns ?: SECOND : 0,
        .request = packed ? packed + WIRE_HEADER : NULL,
        .request_size = size - WIRE_HEADER,
        .resumed_id = recording->totals.recording_id,
        .stack_bytes = plan->stack_bytes,
        .started_ns = clock_unix()};
    vec_each(event, &plan->events) {
        const struct perf_event_attr *attr = &event->variants.at->attr;
        vec_add(&info.channels,
                {event->name, pmu_event_unit(event), attr->freq ? attr->sample_freq : 0,
                 plan_period(event), event->scale.factor, event->scale.unit});
        if (!pmu_event_is_detail(event))
            vec_add(&recording->event_names, event->name);
    }
    for (size_t i = 0; request->count && i < plan->unsupported.len; i++) {
        vec_add(&info.channels, {plan->unsupported.at[i], "count", .is_unsupported = true});
        vec_add(&recording->event_names, plan->unsupported.at[i]);
    }
    for (size_t i = 0; i < request->n_labels; i++)
        vec_add(&info.labels, {request->labels[i]->key, request->labels[i]->value});
    vec_each(notice, &plan->notices)
        vec_add(&info.notices, *notice);
    int result = store_begin(recording->daemon->store, &info, &recording->totals,
                             &recording->run.sink, error);
    vec_free(&info.channels);
    vec_free(&info.labels);
    vec_free(&info.notices);
    return result;
}

static int parse_events(struct plan *plan, const Pmcd__Start *request, struct error *error)
{
    plan->names_events = request->n_events;
    plan->filter = *request->filter ? request->filter : NULL;
    for (size_t i = 0; i < request->n_fields && plan_samples(plan); i++)
        vec_add(&plan->fields, request->fields[i]);
    for (size_t i = 0; i < request->n_optional_events; i++)
        vec_add(&plan->optional_events, request->optional_events[i]);
    for (size_t i = 0; i < request->n_events; i++) {
        int result = plan_parse_events(plan, request->events[i], request->skip_unsupported, error);
        if (result == -ENOTSUP)
            return error_add_cure(error, TRIAL_SKIP_CURE);
        TRY(result);
    }
    return 0;
}

int start_open(struct recording *recording, struct error *error)
{
    const Pmcd__Start *request = recording->request;
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    if (proc < 0)
        return fail(error, errno, "cannot open /proc: %m");
    struct run *run = &recording->run;
    TRY(parse_events(&run->plan, request, error));
    TRY(target_find_listed(run, proc, request->detach, error));
    AUTO_FREE char *cgroup = copy_bytes(request->cgroup);
    if (run->plan.scope == SCOPE_CGROUP)
        TRY(cgroup_open(&run->plan.cgroup, cgroup, error));
    /* A short script has no time to lose until its interpreter is recognised. */
    if (plan_samples(&run->plan))
        inspector_warm_up(recording->daemon->inspectors[0]);
    TRY(plan_settle(&run->plan, error));
    /* When it resumes, a cgroup that is not there yet must not keep it from measuring. */
    if (run->plan.burst_frequency && !recording->totals.recording_id)
        TRY(condition_read(&run->plan.burst_when, &(double){0}, error));
    children_note_unmeasured(&run->plan, proc);
    TRY(contexts_open(&run->contexts, &run->plan, error));
    if (plan_traces(&run->plan, TRACE_BY_UPROBES))
        TRY(probe_set_open(&run->plan, &run->contexts.probes, error));
    TRY(confine_check_sites(&run->contexts, proc, error));
    run->verified = clock_monotonic();
    target_add_found(run, proc, request->detach);
    return begin_storing(recording, request, error);
}
