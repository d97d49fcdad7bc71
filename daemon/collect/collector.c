#include "collect/collector.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/time_share.h"
#include "collect/pace.h"
#include "collect/wall_clock.h"

static const int64_t sweep_interval = SECOND;
/* Asking for rules costs more than finding them, so they are asked for at a tick, which then waits
 * this long for them. */
static const int64_t rule_grace = 150 * MILLISECOND;

/* For trying samples again as soon as compiled code has been read, which a process can drag out. */
static const struct time_share retry_share = {.one_in = 8, .burst = 100 * MILLISECOND};

struct collector {
    pthread_t thread;
    struct mailbox *mailbox;
    struct inspector *names;
    int epoll, proc;
    struct connector connector;
    connector_report *report;
    void *report_context;
    run_list runs;
    struct catalog *catalog;
    struct row_ids ids;
    task_event_list connector_events;
    struct wall_clock clock;
    int64_t next_tick, next_sweep; /* 0 while there is nothing to do */
    struct pace pace;
    int64_t retries_paid_until;
    int64_t tick_began; /* if it is waiting for rules */
    bool watches_connector, missed_connector, quitting;
    struct collector_shared shared;
};

/* What another thread asks of the collector. */
struct request {
    struct collector *collector;
    struct run *run;
    const char *reason;
    int exit_code;
};

static void watch(struct collector *collector, int operation, int fd)
{
    /* If this fails the next tick still drains it. */
    if (fd >= 0)
        epoll_ctl(collector->epoll, operation, fd,
                  &(struct epoll_event){.events = EPOLLIN, .data.fd = fd});
}

static void watch_run(struct collector *collector, int operation, const struct run *run)
{
    fd_list fds = {0};
    run_descriptors(run, &fds);
    vec_each(fd, &fds)
        watch(collector, operation, *fd);
    vec_free(&fds);
}

static void follow_wall_clock(struct collector *collector)
{
    struct gap_row gap = wall_clock_follow(&collector->clock);
    /* A suspend takes all CPUs but one offline. */
    bool has_slept = gap.reason == wall_clock_suspend;
    collector->shared.kernel.rings_are_dead |= has_slept;
    vec_each(run, &collector->runs) {
        run_set_clock(*run, collector->clock.offset, gap);
        if (has_slept)
            run_follow_hotplug(*run, SIZE_MAX);
    }
}

/* Unless some recording is in a hurry, the connector's messages wait for the next pass. */
static void watch_connector_if_needed(struct collector *collector)
{
    bool is_urgent = false;
    vec_each(run, &collector->runs)
        is_urgent |= run_awaits_connector(*run);
    if (is_urgent != collector->watches_connector)
        watch(collector, is_urgent ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, collector->connector.fd);
    collector->watches_connector = is_urgent;
}

void collector_report_connector(struct collector *collector, bool has_worked,
                                connector_report *report, void *context)
{
    collector->connector.has_worked = has_worked;
    collector->report = report;
    collector->report_context = context;
}

static void report_connector(const struct collector *collector)
{
    if (collector->report)
        collector->report(collector->report_context, &collector->connector);
}

static void open_connector(struct collector *collector)
{
    collector->watches_connector = false; /* the new socket is not in the epoll set */
    collector->missed_connector = connector_open(&collector->connector) && collector->runs.len;
}

/* Returns whether the runs have missed any of its events. */
static bool read_connector(struct collector *collector)
{
    struct connector *connector = &collector->connector;
    bool was_open = connector->fd >= 0;
    if (!was_open && collector->runs.len && clock_monotonic() >= connector->retry_at)
        open_connector(collector);
    collector->connector_events.len = 0;
    bool missed =
        connector_drain(connector, &collector->connector_events) || collector->missed_connector;
    collector->missed_connector = false;
    if (was_open != (connector->fd >= 0))
        report_connector(collector);
    return missed;
}

static void add_run(void *argument)
{
    AUTO_FREE struct request *request = argument;
    struct collector *collector = request->collector;
    collector->connector.retry_pause = 0;
    if (collector->connector.fd < 0)
        open_connector(collector);
    report_connector(collector);
    collector->next_tick = MIN(collector->next_tick ?: INT64_MAX, clock_monotonic() + PACE_TICK);
    if (plan_samples(&request->run->plan) && !request->run->plan.kernel_is_hidden)
        kernel_code_watch(&collector->shared.kernel);
    rule_fetcher_drop_provisional(&collector->shared.rules);
    collector->next_sweep = 0;
    follow_wall_clock(collector);
    run_begin(request->run,
              (struct run_setting){&collector->shared, collector->catalog, &collector->ids,
                                   collector->proc, collector->clock.offset});
    watch_run(collector, EPOLL_CTL_ADD, request->run);
    vec_add(&collector->runs, request->run);
    pace_set(&collector->pace, &collector->runs);
}

void collector_add(struct collector *collector, struct run *run)
{
    struct request request = {.collector = collector, .run = run};
    mailbox_post(collector->mailbox, add_run, mem_copy(&request, sizeof(request)));
}

void collector_ping(struct collector *collector, mailbox_call *call, void *argument)
{
    mailbox_post(collector->mailbox, call, argument);
}

static void stop_run(void *argument)
{
    AUTO_FREE struct request *request = argument;
    vec_each(run, &request->collector->runs) {
        if (*run != request->run)
            continue;
        if (request->exit_code != UNKNOWN)
            (*run)->command_exit_code = request->exit_code;
        run_stop(*run, request->reason);
    }
}

void collector_stop(struct collector *collector, struct run *run, const char *reason, int exit_code)
{
    struct request request = {collector, run, reason, exit_code};
    mailbox_post(collector->mailbox, stop_run, mem_copy(&request, sizeof(request)));
}

static void read_run(void *argument)
{
    struct live_reading *reading = argument;
    vec_each(run, &reading->collector->runs) {
        if (*run == reading->run) {
            run_read(*run, reading->totals);
            reading->found = true;
        }
    }
    completion_post(reading->done);
}

void collector_read(struct collector *collector, struct live_reading *reading)
{
    reading->collector = collector;
    mailbox_post(collector->mailbox, read_run, reading);
}

/*
 * Whatever a sample depends on was recorded before it was taken. So note how far the samples
 * reach, then learn all that happened until now, and only then read those samples.
 */
static void drain_all(struct collector *collector)
{
    vec_each(run, &collector->runs)
        run_mark(*run);
    int64_t cutoff = clock_monotonic();
    kernel_code_update(&collector->shared.kernel, collector->shared.scratch);
    collector->shared.jit.pass++;
    bool overflowed = read_connector(collector);
    bool had_task_events = false;
    vec_each(run, &collector->runs) {
        run_take_connector_events(*run, &collector->connector_events, overflowed);
        had_task_events |= run_drain(*run, cutoff);
    }
    /* Only now: a jump wakes us at once, so what was waiting in the rings came before it. */
    follow_wall_clock(collector);
    pace_note_pass(&collector->pace, cutoff, had_task_events);
}

static void end_finished_runs(struct collector *collector)
{
    size_t kept = 0;
    vec_each(run, &collector->runs) {
        if (!run_is_done(*run)) {
            collector->runs.at[kept++] = *run;
            continue;
        }
        watch_run(collector, EPOLL_CTL_DEL, *run);
        run_end(*run);
    }
    bool some_ended = kept < collector->runs.len;
    collector->runs.len = kept;
    if (some_ended)
        pace_set(&collector->pace, &collector->runs);
    watch_connector_if_needed(collector);
    if (!kept) {
        connector_close(&collector->connector);
        kernel_code_unwatch(&collector->shared.kernel);
        collector->next_tick = collector->tick_began = 0;
    }
}

/* Returns when to come back, or 0. With no recording left, that is only to let go of the last
 * files. */
static int64_t sweep(struct collector *collector, int64_t now)
{
    bool idle = !collector->runs.len;
    bool rules_are_idle = idle && !collector->shared.rules.awaited;
    if (rules_are_idle)
        rule_fetcher_clear(&collector->shared.rules);
    jit_maps_sweep(&collector->shared.jit, idle);
    app_functions_sweep(&collector->shared.functions, idle);
    int64_t due = catalog_sweep(collector->catalog, now, idle ? SWEEP_IDLE : SWEEP_STALE);
    if (idle)
        malloc_trim(0);
    return rules_are_idle && !due ? 0 : MAX(rules_are_idle ? due : 0, now + sweep_interval);
}

/* When a pass is due whether or not a ring wakes us, or 0. */
static int64_t next_pass(const struct collector *collector)
{
    int64_t due = collector->next_tick ?: collector->next_sweep;
    vec_each(run, &collector->runs) {
        int64_t its_own = run_next_pass(*run);
        due = its_own ? MIN(due, its_own) : due;
    }
    return due;
}

/* Returns whether a ring or the connector has something. */
static bool await_work(struct collector *collector)
{
    int64_t due = next_pass(collector), now = clock_monotonic();
    if (now < collector->pace.paused_until && due != DUE_NOW) {
        mailbox_wait(collector->mailbox,
                     due ? MIN(due, collector->pace.paused_until) : collector->pace.paused_until);
        return false;
    }
    struct epoll_event ready[64];
    int count = epoll_wait(collector->epoll, ready, LENGTH(ready), clock_timeout_ms(due)),
        rings = 0;
    for (int i = 0; i < count; i++) {
        if (ready[i].data.fd == collector->clock.alarm)
            wall_clock_rearm(&collector->clock);
        if (ready[i].data.fd == mailbox_fd(collector->mailbox))
            mailbox_run(collector->mailbox);
        else if (ready[i].events & EPOLLHUP) /* its thread has exited; ticks drain it */
            watch(collector, EPOLL_CTL_DEL, ready[i].data.fd);
        else
            rings++;
    }
    return rings;
}

/*
 * Returns whether any sample is still waiting. Names are read at once, while the code is there, but
 * each answer is not worth another try of all that wait.
 */
static bool unpark(struct collector *collector, bool is_in_a_hurry)
{
    struct collector_shared *shared = &collector->shared;
    bool has_parked = false;
    int64_t began = clock_monotonic();
    bool has_new_code = shared->functions.has_new_code &&
                        time_share_allows(retry_share, collector->retries_paid_until, began);
    bool is_due = shared->rules.has_new_rules || has_new_code ||
                  (is_in_a_hurry && shared->functions.has_new_names);
    vec_each(run, &collector->runs) {
        if (shared->runtimes.has_found_one)
            interpreters_look_again(&(*run)->pipeline.interpreters);
        if (is_due)
            pipeline_retry(&(*run)->pipeline, 0);
        interpreters_ask(&(*run)->pipeline.interpreters);
        has_parked |= (*run)->pipeline.parked.len > 0;
    }
    shared->rules.has_new_rules = shared->runtimes.has_found_one = false;
    if (has_new_code)
        collector->retries_paid_until =
            time_share_spend(retry_share, collector->retries_paid_until, began, clock_monotonic());
    shared->functions.has_new_code &= !is_due;
    shared->functions.has_new_names &= !is_due;
    return has_parked;
}

static void tick_if_due(struct collector *collector, int64_t now, bool has_parked)
{
    bool is_due = collector->next_tick && now >= collector->next_tick;
    if (is_due && has_parked && !collector->tick_began) {
        collector->tick_began = now;
        collector->next_tick = now + rule_grace;
    } else if (is_due || (collector->tick_began && !has_parked)) {
        vec_each(run, &collector->runs)
            run_tick(*run);
        collector->next_tick = (collector->tick_began ?: now) +
                               pace_tick_interval(&collector->pace, &collector->runs, now);
        collector->tick_began = 0;
    }
}

static bool wants_rules_now(const struct collector *collector, int64_t now)
{
    bool is_wanted = collector->tick_began || now >= collector->next_tick ||
                     collector_shared_has_backlog(&collector->shared);
    vec_each(run, &collector->runs)
        is_wanted |= (*run)->phase != RUN_MEASURING;
    return is_wanted;
}

/* Generated code above a native frame is found only by that frame's rules, and may soon be gone. */
static bool follows_generated_code(const struct collector *collector, int64_t now)
{
    vec_each(run, &collector->runs)
        if (interpreters_next_pass(&(*run)->pipeline.interpreters, now))
            return true;
    return false;
}

static void do_pass(struct collector *collector, bool has_records)
{
    int64_t now = clock_monotonic(), due = next_pass(collector);
    vec_each(run, &collector->runs)
        if ((*run)->deadline && now >= (*run)->deadline)
            run_stop(*run, "its duration passed");
    bool drains = has_records || (due && now >= due);
    if (drains)
        drain_all(collector);
    bool has_parked = unpark(collector, wants_rules_now(collector, now));
    if (wants_rules_now(collector, now) || (drains && follows_generated_code(collector, now)))
        rule_fetcher_fetch(&collector->shared.rules);
    tick_if_due(collector, now, has_parked);

    if (collector->runs.len && !collector->next_sweep)
        collector->next_sweep = now + sweep_interval;
    bool was_busy = collector->runs.len;
    end_finished_runs(collector);
    if (was_busy && !collector->runs.len) /* soon: open files keep filesystems from unmounting */
        collector->next_sweep = now + PACE_TICK;
    if (collector->next_sweep && now >= collector->next_sweep)
        collector->next_sweep = sweep(collector, now);
}

static void *serve(void *argument)
{
    struct collector *collector = argument;
    while (!collector->quitting || collector->shared.rules.awaited ||
           collector->shared.runtimes.awaited || collector->shared.memories.awaited)
        do_pass(collector, await_work(collector));
    return NULL;
}

static void forget_module(void *context, uint64_t serial)
{
    struct collector *collector = context;
    inspector_forget(collector->shared.rules.inspector, serial);
    inspector_forget(collector->names, serial);
}

static void release(struct collector *collector)
{
    rule_fetcher_clear(&collector->shared.rules);
    jit_maps_sweep(&collector->shared.jit, true);
    memory_inspectors_release(&collector->shared.memories);
    app_functions_sweep(&collector->shared.functions, true);
    interleaving_release(&collector->shared.interleaving);
    kernel_code_release(&collector->shared.kernel);
    catalog_free(collector->catalog);
    vec_free(&collector->runs);
    vec_free(&collector->connector_events);
    scope_close(&collector->epoll);
    scope_close(&collector->proc);
    scope_close(&collector->clock.alarm);
    mailbox_free(collector->mailbox);
    free(collector);
}
DEFINE_CLEANUP(struct collector *, release)

int collector_new(struct row_ids ids, struct inspector *rules, struct inspector *names,
                  struct collector **collector, struct error *error)
{
    CLEANUP(releasep) struct collector *made = NEW(struct collector);
    made->shared.rules.mailbox = made->mailbox = mailbox_new();
    made->shared.rules.inspector = rules;
    made->shared.runtimes = (struct runtime_finder){rules, made->mailbox};
    made->shared.memories.mailbox = made->mailbox;
    made->names = names;
    made->ids = ids;
    made->connector = CONNECTOR_CLOSED;
    wall_clock_open(&made->clock);
    made->epoll = epoll_create1(EPOLL_CLOEXEC);
    made->proc = open("/proc", O_PATH | O_CLOEXEC);
    if (made->epoll < 0 || made->proc < 0)
        return fail(error, errno, "cannot set up the collector: %m");
    made->catalog = catalog_new(made->proc, forget_module, made);
    watch(made, EPOLL_CTL_ADD, mailbox_fd(made->mailbox));
    watch(made, EPOLL_CTL_ADD, made->clock.alarm);
    TRY(thread_start(&made->thread, "pmcd-collect", serve, made, error));
    *collector = TAKE(made);
    return 0;
}

static void quit(void *argument)
{
    ((struct collector *)argument)->quitting = true;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    mailbox_post(collector->mailbox, quit, collector);
    pthread_join(collector->thread, NULL);
    release(collector);
}
