#include "collect/run.h"

#include "base/clock.h"
#include "collect/cpu_counts.h"
#include "track/procfs.h"
#include "wire/wire.h"

/* The inode number of the first pid namespace, which the kernel fixes. */
static const uint64_t root_pid_namespace = 0xEFFFFFFC;
static const int64_t census_slice = 5 * MILLISECOND;
static const int64_t usual_interval = SECOND;
static const int64_t rule_patience = 25 * SECOND; /* outlasts an inspector that hangs on one file */
static const int64_t memory_grace = 500 * MILLISECOND; /* a task runs on a little after its exit */
/* From a sample's time until its ring shows it. */
static const int64_t ring_delay = 10 * MILLISECOND;
enum { LARGEST_TASK_RECORD = 4096 + 256, LARGEST_BATCH = 4 << 20, CPUS_PER_TICK = 32 };

void run_begin(struct run *run, struct table table, struct workbench *bench)
{
    const struct plan *plan = &run->plan;
    struct tracker *tracker = &run->tracker;
    table.whole_machine = plan_is_per_cpu(plan) && plan->method != METHOD_COUNT_CPUS;
    table.ignores_code = plan->method != METHOD_SAMPLE;
    table.cgroup = plan->cgroup.path;
    table.cgroup_paths.hierarchy = plan->cgroup_hierarchy;
    table.command_pid = run->command_pid;
    table.arguments = run->arguments;
    table.viewer = plan->is_confined ? &plan->owner : NULL;
    *tracker = (struct tracker){
        .table = table,
        .follows_forks = plan->follow == FOLLOW_ALL && plan->scope != SCOPE_THREADS,
        .in_root_pid_namespace = wire_pid_namespace() == root_pid_namespace,
        .verified = run->verified,
        .wants_census = table.whole_machine,
    };
    if (plan_attaches(plan)) {
        vec_each(id, &plan->ids) {
            struct proc_status status;
            if (procfs_status(table.proc, *id, &status) < 0)
                continue;
            vec_add(&tracker->unchecked, status.pid);
            vec_add(&tracker->table.targets, status.pid);
        }
        id_list_sort(&tracker->table.targets);
    }
    run->sampler = (struct sampler){bench, &run->contexts, tracker, .batch = NEW(struct batch)};
    run->sampler.waits = (struct waits){plan, tracker, &run->sampler.batch};
    run->ledger = (struct ledger){&run->contexts, tracker, &run->sampler.batch};
    run->task_counts.ledger = &run->ledger;
    run->sampler.began = run->sampler.ended = INT64_MAX;
    run->command_exit_code = UNKNOWN;
    run->is_scanning = true;
    run->last_news = run->drained_until = clock_monotonic();
    if (plan->method == METHOD_SAMPLE)
        sampler_begin(&run->sampler, run->drained_until);
}

/* `time` is monotonic. */
static void count_lost(struct run *run, enum loss reason, uint64_t count, int64_t time)
{
    losses_add(&run->sampler.batch->losses, reason, count, time + run->tracker.table.wall_offset);
}

void run_note_heads(struct run *run)
{
    run->heads_noted = clock_monotonic();
    run->heads.len = 0;
    vec_each(cpu, &run->contexts.cpus)
        vec_add(&run->heads, cpu->samples.control ? ring_head(&cpu->samples) : 0);
    if (run->plan.method == METHOD_COUNT_TASKS)
        task_counts_note_heads(&run->task_counts);
}

void run_hear_connector(struct run *run, const task_event_list *events, bool overflowed)
{
    if (run->phase == RUN_UNWINDING || run->plan.method == METHOD_COUNT_CPUS)
        return;
    vec_each(event, events)
        tracker_queue(&run->tracker, *event);
    if (overflowed) {
        count_lost(run, LOSS_CONNECTOR, 1, run->drained_until);
        tracker_note_gap(&run->tracker, SOURCE_CONNECTOR, run->drained_until);
    }
}

/*
 * The connector speaks of the whole machine, and perf's task rings wake us for all that is sampled.
 * Only the connector follows a task beyond a set-uid exec, though, which perf announces last.
 */
bool run_awaits_connector(const struct run *run)
{
    if (run->plan.method != METHOD_SAMPLE)
        return plan_is_urgent(&run->plan);
    return !run->tracker.table.whole_machine &&
           (run->has_detached || run->heads_noted - run->last_news < SECOND);
}

static void settle_task_losses(struct run *run, uint64_t total, int64_t time)
{
    if (total > run->lost_task_records)
        count_lost(run, LOSS_TASK_RECORDS, total - run->lost_task_records, time);
    run->lost_task_records = MAX(total, run->lost_task_records);
}

/* Returns the time from which records may be missing, or INT64_MAX. */
static int64_t drain_task_ring(struct run *run, struct ring *ring)
{
    uint64_t head = ring_head(ring);
    int64_t latest = run->drained_until;
    struct ring_record record;
    while (ring_next(ring, head, run->sampler.bench->scratch, &record) > 0) {
        struct task_event event;
        if (record.header.type == PERF_RECORD_LOST)
            settle_task_losses(run, run->lost_task_records + record_lost_count(&record),
                               run->task_ring_filled ?: latest);
        uint64_t id;
        const char *cgroup = record_parse_cgroup(&record, &id);
        if (cgroup)
            cgroup_paths_add(&run->tracker.table.cgroup_paths, id, cgroup);
        if (!record_parse_task(&record, &event))
            continue;
        run->last_news = latest = event.time;
        bool is_new_process = event.type == TASK_FORK && event.pid == event.tid;
        if (is_new_process && run->plan.follow != FOLLOW_ALL)
            continue;
        if (event.type == TASK_FORK) {
            task_counts_note_fork(&run->task_counts, &event);
            waits_note_fork(&run->sampler.waits, event.tid, event.time);
        }
        tracker_queue(&run->tracker, event);
    }
    /* The kernel reports a loss only with its next record, which may be long in coming. */
    bool was_full = ring_has_filled(ring, LARGEST_TASK_RECORD);
    ring_release(ring);
    if (was_full)
        run->task_ring_filled = latest;
    return was_full ? latest : INT64_MAX;
}

static void publish(struct run *run)
{
    struct batch *batch = run->sampler.batch;
    int64_t oldest_to_come = MIN(run->drained_until, sampler_oldest(&run->sampler));
    table_publish(&run->tracker.table, oldest_to_come - memory_grace, batch);
    count_lost(run, LOSS_DETACHED, run->tracker.detached, run->drained_until);
    run->tracker.detached = 0;
    if (batch_is_empty(batch))
        return;
    run->sampler.batch = NEW(struct batch);
    batch->closed_ns = clock_unix();
    batch->complete_ns = oldest_to_come - ring_delay + run->tracker.table.wall_offset;
    batch->is_awaited |= plan_is_leisurely(&run->plan);
    struct tally counted[EVENT_MAX] = {{0}};
    vec_each(row, &batch->counts)
        counted[row->channel] = tally_add(
            counted[row->channel], (struct tally){row->value, row->enabled_ns, row->running_ns});
    if (store_submit(run->sink, batch))
        return;
    table_republish(&run->tracker.table);
    ledger_carry_over(&run->ledger, counted);
}

void run_set_clock(struct run *run, int64_t wall_offset, struct gap_row gap)
{
    if (gap.reason && run->phase == RUN_MEASURING) {
        run->sampler.batch->gap = gap;
        publish(run);
    }
    run->tracker.table.wall_offset = wall_offset;
}

static void take_reading(struct run *run, bool is_last)
{
    enum method method = run->plan.method;
    if (method == METHOD_SAMPLE)
        return;
    if (method == METHOD_COUNT_CPUS)
        cpu_counts_read(&run->ledger, is_last);
    else if (method == METHOD_COUNT_TASK_CPUS)
        cpu_counts_read_tasks(&run->ledger);
    else if (method == METHOD_COUNT_SWITCHES && is_last)
        cpu_counts_end_switches(&run->ledger);
    task_counts_read(&run->task_counts, is_last);
    ledger_close_reading(&run->ledger, is_last ? run->stopped_ns : clock_unix());
    run->sampler.batch->is_awaited = run->plan.interval_ns;
}

static void read_if_due(struct run *run)
{
    int64_t now = clock_monotonic(), interval = run->plan.interval_ns ?: usual_interval;
    if (!run->next_reading || now < run->next_reading)
        return;
    take_reading(run, false);
    /* On the same beat, also after a stall. */
    run->next_reading += ((now - run->next_reading) / interval + 1) * interval;
    /* The last reading is about to come, and should not cover a sliver. */
    if (run->deadline && run->next_reading > run->deadline - interval / 10)
        run->next_reading = 0;
}

void run_read(const struct run *run, struct tally totals[EVENT_MAX])
{
    contexts_read(&run->contexts, totals);
    for (size_t i = 0; plan_discards(&run->plan) && i < run->plan.events.len; i++) {
        if (run->plan.method == METHOD_SAMPLE)
            totals[i].value =
                (int64_t)(run->plan.events.at[i].is_off_cpu ? run->sampler.waits.weight
                                                            : run->sampler.weights[i]);
        else
            totals[i] = run->ledger.totals[i];
    }
}

static void begin_measuring(struct run *run)
{
    bool is_counting = run->plan.method != METHOD_SAMPLE;
    if (plan_attaches(&run->plan))
        contexts_restart(&run->contexts);
    if (is_counting && !plan_opens_cpus(&run->plan))
        task_counts_begin(&run->task_counts);
    int64_t now = run->sampler.began = clock_monotonic();
    run->sampler.batch->started_ns = run->started_ns = now + run->tracker.table.wall_offset;
    contexts_enable(&run->contexts, true);
    if (run->plan.off_cpu)
        waits_begin(&run->sampler.waits, now);
    run->deadline = run->duration_ns ? now + run->duration_ns : 0;
    run->next_reading = is_counting ? now + (run->plan.interval_ns ?: usual_interval) : 0;
    run->phase = RUN_MEASURING;
    completion_post(run->started);
}

static void end_measuring(struct run *run)
{
    uint64_t samples, task_records;
    contexts_count_lost(&run->contexts, &samples, &task_records);
    sampler_settle_losses(&run->sampler, run->stopped, true);
    settle_task_losses(run, task_records, run->task_ring_filled ?: run->stopped - 1);
    take_reading(run, true);
    if (run->command_exit_code != UNKNOWN)
        tracker_note_exit_code(&run->tracker, run->command_pid, run->command_exit_code);
    run->phase = RUN_UNWINDING;
    run->is_scanning = false;
}

static void drain_measurements(struct run *run)
{
    uint8_t *scratch = run->sampler.bench->scratch;
    for (size_t i = 0; i < run->contexts.cpus.len; i++) {
        struct ring *ring = &run->contexts.cpus.at[i].samples;
        if (ring->control && run->plan.method == METHOD_SAMPLE)
            sampler_drain(&run->sampler, i, run->heads.at[i]);
        else if (ring->control)
            cpu_counts_drain_switches(&run->ledger, ring, run->heads.at[i], scratch);
    }
    if (run->plan.off_cpu)
        waits_advance(&run->sampler.waits,
                      run->phase == RUN_STOPPING ? run->stopped : run->heads_noted,
                      run->phase == RUN_STOPPING);
    task_counts_drain(&run->task_counts, scratch);
    read_if_due(run);
}

bool run_pump(struct run *run, int64_t cutoff)
{
    if (run->phase == RUN_UNWINDING)
        return false;
    int64_t gap = INT64_MAX;
    vec_each(cpu, &run->contexts.cpus) {
        int64_t since = drain_task_ring(run, &cpu->tasks);
        gap = MIN(gap, since);
    }
    bool was_lively = run->tracker.queue.len;
    tracker_advance(&run->tracker, cutoff);
    run->has_detached |= run->tracker.detached > 0;
    if (gap != INT64_MAX) {
        tracker_note_gap(&run->tracker, SOURCE_PERF, gap);
        run->task_counts.missed_some = true;
    }

    drain_measurements(run);
    run->drained_until = run->heads_noted;
    if (batch_bytes(run->sampler.batch) > LARGEST_BATCH)
        publish(run);

    run->is_scanning = tracker_census(&run->tracker, clock_monotonic() + census_slice);
    if (run->phase == RUN_STOPPING)
        end_measuring(run);
    else if (run->phase == RUN_SCANNING && (!run->is_scanning || run->tracker.gap_since))
        begin_measuring(run);
    return was_lively;
}

static bool target_lives(const struct run *run, const struct target *target)
{
    struct proc_stat stat;
    int result = procfs_stat(run->tracker.table.proc, target->id, &stat);
    if (result < 0)
        return result != -ENOENT && result != -ESRCH;
    return stat.start_ticks == target->start_ticks &&
           (!stat.dead || (!target->is_thread && stat.threads > 1));
}

static void reopen_cpu(struct run *run, const struct cpu_rings *cpu)
{
    if (run->plan.method == METHOD_COUNT_CPUS)
        cpu_counts_read(&run->ledger, true);
    /* If it is not quite up yet, the next tick tries again. */
    struct error ignored;
    if (contexts_reopen_cpu(&run->contexts, cpu, &ignored) < 0)
        return;
    count_lost(run, LOSS_CPU_RETURNED, 1, clock_monotonic());
    run->sampler.bench->kernel.rings_are_dead = true;
    tracker_note_gap(&run->tracker, SOURCE_PERF, run->drained_until);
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
    if (run->phase == RUN_MEASURING) {
        task_counts_tick(&run->task_counts);
        sampler_settle_losses(&run->sampler, clock_monotonic(), false);
    }
    if (run->plan.cgroup.path && !cgroup_exists(&run->plan.cgroup))
        run_stop(run, "its cgroup was removed");
    if (store_is_over_quota(run->sink))
        run_stop(run, "user_size, or the room for all ordinary users, was used up");

    sampler_retry(&run->sampler, clock_monotonic() - rule_patience);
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
    task_counts_halt(&run->task_counts);
    run->stopped = run->sampler.ended = clock_monotonic();
    contexts_enable(&run->contexts, false);
    /* Disabling can take long. Counters count on meanwhile, but samples and waits have ended. */
    run->stopped_ns = run->plan.method == METHOD_SAMPLE
                          ? run->stopped + run->tracker.table.wall_offset
                          : clock_unix();
    run->end_reason = reason;
    run->deadline = run->next_reading = 0;
    run->phase = RUN_STOPPING;
}

void run_end(struct run *run)
{
    publish(run);
    sampler_release(&run->sampler);
    vec_free(&run->heads);
    ledger_free(&run->ledger);
    task_counts_free(&run->task_counts);
    tracker_free(&run->tracker);
    store_finish(run->sink, run->stopped_ns, run->end_reason, run->finished);
}
