#include "collect/run.h"

#include "pmu/capture.h"
#include "wire/wire.h"

/* The inode number of the first pid namespace, which the kernel fixes. */
static const uint64_t root_pid_namespace = 0xEFFFFFFC;
static const int64_t scan_slice = 5 * MILLISECOND;
static const int64_t usual_interval = SECOND;
static const int64_t rule_timeout = 25 * SECOND; /* outlasts an inspector that hangs on one file */
enum { LARGEST_BATCH = 4 << 20, CPUS_PER_TICK = 32 };

static void begin_tracking(struct run *run, struct run_setting setting)
{
    const struct plan *plan = &run->plan;
    struct tracker *tracker = &run->tracker;
    bool whole_machine = plan_is_per_cpu(plan) && plan_tracks_tasks(plan);
    *tracker = (struct tracker){
        .table = {.last_image_id = &setting.ids->process,
                  .last_thread_id = &setting.ids->thread,
                  .whole_machine = whole_machine,
                  .cgroup = plan->cgroup.path,
                  .uids = plan_filters_users(plan) ? &plan->uids : NULL,
                  .command_pid = run->command_pid,
                  .command_has_begun = plan->search == SEARCH_DESCENDANTS &&
                                       id_list_has(&plan->ids, run->command_pid),
                  .wall_offset = setting.wall_offset},
        .context = {.table = &tracker->table,
                    .proc = setting.proc,
                    .catalog = setting.catalog,
                    .ignores_code = !plan_samples(plan),
                    .viewer = plan->is_confined ? &plan->owner : NULL,
                    .cgroup_paths.hierarchy = plan->cgroup_hierarchy,
                    .arguments = run->arguments},
        .follows_forks = plan->follow == FOLLOW_ALL && plan->scope != SCOPE_THREADS,
        .in_root_pid_namespace = wire_pid_namespace() == root_pid_namespace,
        .verified = run->verified,
        .wants_scan = whole_machine,
    };
    if (!plan_attaches(plan))
        return;
    vec_each(id, &plan->ids) {
        struct proc_status status;
        if (procfs_status(setting.proc, *id, &status) < 0)
            continue;
        vec_add(&tracker->unchecked, status.pid);
        vec_add(&tracker->context.targets, status.pid);
    }
    id_list_sort(&tracker->context.targets);
}

void run_begin(struct run *run, struct run_setting setting)
{
    begin_tracking(run, setting);
    run->pipeline = (struct pipeline){setting.shared, &run->tracker, run->plan.only,
                                      run->plan.kernel_is_hidden};
    for (size_t i = 0; i < run->plan.events.len; i++)
        run->pipeline.details |= (uint32_t)pmu_event_is_detail(&run->plan.events.at[i]) << i;
    if (!run->plan.is_confined)
        run->pipeline.bytes_per_second =
            plan_bpf_bytes_per_second(&run->plan) * run->contexts.cpus.len;
    pipeline_open(&run->pipeline, &setting.ids->task);
    if (plan_samples(&run->plan))
        interpreters_open(
            &run->pipeline.interpreters,
            (struct interpreters_setting){setting.shared, &run->tracker.context, run->plan.program,
                                          capture_why_no_app_frames(&run->plan),
                                          capture_why_no_interpreted_frames(&run->plan),
                                          run->plan.only, run->notifier});
    run->drained = clock_monotonic();
    run->sources = sources_open(&run->contexts, &run->pipeline, run->notifier);
    run->task_rings = (struct task_rings){&run->contexts, &run->pipeline, &run->sources,
                                          .last_event = run->drained};
    run->command_exit_code = UNKNOWN;
    run->is_scanning = true;
}

void run_descriptors(const struct run *run, fd_list *fds)
{
    vec_each(cpu, &run->contexts.cpus)
        if (cpu->tasks.control)
            vec_add(fds, cpu->tasks.fd);
    sources_call(&run->sources, descriptors, fds);
}

void run_mark(struct run *run)
{
    run->marked = clock_monotonic();
    sources_call(&run->sources, mark);
}

void run_take_connector_events(struct run *run, const task_event_list *events, bool overflowed)
{
    if (run->phase == RUN_UNWINDING || !plan_tracks_tasks(&run->plan))
        return;
    vec_each(event, events)
        tracker_queue(&run->tracker, *event);
    if (overflowed) {
        pipeline_count_lost_metadata(&run->pipeline, LOSS_CONNECTOR, 1, run->drained);
        tracker_note_gap(&run->tracker, BY_CONNECTOR, run->drained);
    }
}

/*
 * The connector speaks of the whole machine, and perf's task rings wake us for all that is sampled.
 * Only the connector follows a task beyond a set-uid exec, though, which perf announces last.
 */
bool run_awaits_connector(const struct run *run)
{
    if (!plan_samples(&run->plan))
        return plan_wakes_for_tasks(&run->plan);
    return !run->tracker.table.whole_machine &&
           (run->has_detached || run->marked - run->task_rings.last_event < SECOND);
}

static void publish(struct run *run)
{
    struct batch *batch = pipeline_close_batch(&run->pipeline, run->drained);
    if (!batch)
        return;
    batch->commit_now |= plan_has_low_rate(&run->plan);
    struct tally counted[MAX_CHANNELS] = {{0}};
    vec_each(row, &batch->counts)
        counted[row->channel] = tally_add(
            counted[row->channel], (struct tally){row->value, row->enabled_ns, row->running_ns});
    if (store_submit(run->sink, batch))
        return;
    publisher_renew_all(&run->pipeline.publisher);
    increments_carry_over(&run->pipeline.increments, counted);
}

void run_set_clock(struct run *run, int64_t wall_offset, struct gap_row gap)
{
    if (gap.reason && run->phase == RUN_MEASURING) {
        run->pipeline.batch->gap = gap;
        publish(run);
    }
    run->tracker.table.wall_offset = wall_offset;
}

static void take_reading(struct run *run, bool is_last)
{
    if (plan_samples(&run->plan))
        return;
    sources_call(&run->sources, read_counters, is_last);
    increments_close_reading(&run->pipeline.increments, run->plan.events.len,
                             is_last ? run->stopped_ns : clock_unix(), run->pipeline.batch);
    run->pipeline.batch->commit_now = run->plan.interval_ns;
}

static void read_if_due(struct run *run)
{
    int64_t now = clock_monotonic(), interval = run->plan.interval_ns ?: usual_interval;
    if (!run->next_reading || now < run->next_reading)
        return;
    take_reading(run, false);
    /* At the same intervals, also after a stall. */
    run->next_reading += ((now - run->next_reading) / interval + 1) * interval;
    /* The last reading is about to come, and should not cover a sliver. */
    if (run->deadline && run->next_reading > run->deadline - interval / 10)
        run->next_reading = 0;
}

void run_read(const struct run *run, struct tally totals[MAX_CHANNELS])
{
    contexts_read(&run->contexts, totals);
    for (size_t i = 0; plan_discards(&run->plan) && i < run->plan.events.len; i++) {
        if (plan_samples(&run->plan))
            totals[i].value = (int64_t)run->pipeline.weights[i];
        else
            totals[i] = run->pipeline.increments.totals[i];
    }
}

static void begin_measuring(struct run *run)
{
    bool is_counting = !plan_samples(&run->plan);
    if (plan_attaches(&run->plan))
        contexts_restart(&run->contexts);
    int64_t now = run->pipeline.began = clock_monotonic();
    run->pipeline.batch->started_ns = run->started_ns = now + run->tracker.table.wall_offset;
    contexts_enable(&run->contexts, true);
    sources_call(&run->sources, begin, now);
    run->deadline = run->duration_ns ? now + run->duration_ns : 0;
    run->next_reading = is_counting ? now + (run->plan.interval_ns ?: usual_interval) : 0;
    run->phase = RUN_MEASURING;
    completion_post(run->started);
}

static void end_measuring(struct run *run)
{
    task_rings_finish(&run->task_rings, run->pipeline.ended - 1);
    take_reading(run, true);
    if (run->command_exit_code != UNKNOWN)
        tracker_note_exit_code(&run->tracker, run->command_pid, run->command_exit_code);
    run->phase = RUN_UNWINDING;
    run->is_scanning = false;
}

bool run_drain(struct run *run, int64_t cutoff)
{
    if (run->phase == RUN_UNWINDING)
        return false;
    int64_t gap = task_rings_drain(&run->task_rings, run->drained);
    bool had_task_events = run->tracker.queue.len;
    tracker_advance(&run->tracker, cutoff);
    run->has_detached |= run->tracker.detached > 0;
    if (gap != INT64_MAX) {
        tracker_note_gap(&run->tracker, BY_PERF, gap);
        sources_call(&run->sources, note_lost_tasks);
    }

    bool is_last = run->phase == RUN_STOPPING;
    sources_call(&run->sources, drain, is_last ? run->pipeline.ended : run->marked, is_last);
    read_if_due(run);
    run->drained = run->marked;
    if (batch_bytes(run->pipeline.batch) > LARGEST_BATCH)
        publish(run);

    run->is_scanning = tracker_scan(&run->tracker, clock_monotonic() + scan_slice);
    if (is_last)
        end_measuring(run);
    else if (sources_are_done(&run->sources))
        run_stop(run, "it had all that it needed");
    else if (run->phase == RUN_SCANNING && (!run->is_scanning || run->tracker.gap_since))
        begin_measuring(run);
    return had_task_events;
}

static bool target_lives(const struct run *run, const struct target *target)
{
    struct proc_stat stat;
    int result = procfs_stat(run->tracker.context.proc, target->id, &stat);
    if (result < 0)
        return result != -ENOENT && result != -ESRCH;
    return stat.start_ticks == target->start_ticks &&
           (!stat.dead || (!target->is_thread && stat.threads > 1));
}

static void reopen_cpu(struct run *run, const struct cpu_rings *cpu)
{
    sources_call(&run->sources, note_cpu_reset);
    /* If it is not quite up yet, the next tick tries again. */
    struct error ignored;
    if (contexts_reopen_cpu(&run->contexts, cpu, &ignored) < 0)
        return;
    pipeline_count_lost_metadata(&run->pipeline, LOSS_CPU_RETURNED, 1, clock_monotonic());
    run->pipeline.shared->kernel.rings_are_dead = true;
    tracker_note_gap(&run->tracker, BY_PERF, run->drained);
}

void run_follow_hotplug(struct run *run, size_t cpus)
{
    if (run->phase != RUN_MEASURING || !plan_opens_cpus(&run->plan))
        return;
    const ring_set *all = &run->contexts.cpus;
    for (size_t i = 0; i < MIN(cpus, all->len); i++) {
        const struct cpu_rings *cpu = &all->at[run->next_cpu_to_check++ % all->len];
        if (contexts_cpu_has_returned(&run->contexts, cpu))
            reopen_cpu(run, cpu);
    }
}

void run_tick(struct run *run)
{
    run_follow_hotplug(run, CPUS_PER_TICK);
    if (run->phase == RUN_MEASURING)
        sources_call(&run->sources, tick);
    if (run->plan.cgroup.path && !cgroup_exists(&run->plan.cgroup))
        run_stop(run, "its cgroup was removed");
    if (store_is_over_quota(run->sink))
        run_stop(run, "user_size, or the room for all ordinary users, was used up");

    pipeline_retry(&run->pipeline, clock_monotonic() - rule_timeout);
    publish(run);
    while (run->targets.len && !target_lives(run, vec_last(&run->targets)))
        if (--run->targets.len == 0)
            run_stop(run, "its targets ended");
}

void run_stop(struct run *run, const char *reason)
{
    if (run->phase >= RUN_STOPPING)
        return;
    if (run->phase == RUN_SCANNING)
        begin_measuring(run);
    sources_call(&run->sources, stop);
    run->pipeline.ended = clock_monotonic();
    contexts_enable(&run->contexts, false);
    /* Disabling can take long. Counters count on meanwhile, but samples and waits have ended. */
    run->stopped_ns = plan_samples(&run->plan)
                          ? run->pipeline.ended + run->tracker.table.wall_offset
                          : clock_unix();
    run->end_reason = reason;
    run->deadline = run->next_reading = 0;
    run->phase = RUN_STOPPING;
}

void run_end(struct run *run)
{
    publish(run);
    sources_call(&run->sources, free);
    vec_free(&run->sources);
    pipeline_release(&run->pipeline);
    tracker_free(&run->tracker);
    store_finish(run->sink, run->stopped_ns, run->end_reason, run->finished);
}
