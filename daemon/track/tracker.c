#include "track/tracker.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "track/cgroups.h"
#include "track/mappings.h"
#include "track/proc_scan.h"

/* Perf and the connector report the same thing within this time. */
static const int64_t report_delay = SECOND;

void tracker_free(struct tracker *tracker)
{
    vec_each(event, &tracker->queue)
        free(event->map.path);
    vec_free(&tracker->queue);
    vec_free(&tracker->unchecked);
    vec_free(&tracker->context.targets);
    cgroup_paths_release(&tracker->context.cgroup_paths);
    table_free(&tracker->table);
}

void tracker_queue(struct tracker *tracker, struct task_event event)
{
    event.sequence = tracker->sequence++;
    vec_add(&tracker->queue, event);
}

static struct image *live_image(struct tracker *tracker, uint32_t pid)
{
    struct image *image = table_image(&tracker->table, pid);
    return image && !image->ended ? image : NULL;
}

/* The image of a process that must be alive at this time, from /proc if it is new to us. */
static struct image *need_image(struct tracker *tracker, uint32_t pid, int64_t time)
{
    return live_image(tracker, pid) ?: proc_scan_process(&tracker->context, pid, time);
}

static const char *creator_name(const struct table *table, const struct task_event *event,
                                const struct image *parent)
{
    const struct thread *creator = table_thread(table, event->parent_tid);
    return creator && creator->image == parent ? creator->comm : parent->comm;
}

/* Returns whether the fork is one that we know of already. */
static bool confirm_fork(struct tracker *tracker, const struct task_event *event)
{
    struct table *table = &tracker->table;
    struct thread *thread = table_thread(table, event->tid);
    if (!thread || thread->image->pid != event->pid)
        return false;
    if (thread->scanned || thread->image->scanned >= event->time)
        return event->time <= MAX(thread->scanned, thread->image->scanned);
    if ((thread->fork_reporters & event->reporter) || thread->exit_reporters ||
        event->time - thread->started > report_delay)
        return false;
    thread->fork_reporters |= event->reporter;

    /* Only perf knows the real creator: of a thread, and under CLONE_PARENT. */
    struct image *parent = live_image(tracker, event->parent_pid);
    if (event->reporter == BY_PERF && parent) {
        if (parent != thread->image && parent->id != thread->image->parent_id)
            mappings_inherit(&tracker->context, thread->image, parent);
        table_rename(table, thread, creator_name(table, event, parent), thread->started);
    }
    return true;
}

static void apply_fork(struct tracker *tracker, const struct task_event *event)
{
    struct table *table = &tracker->table;
    bool is_thread = event->pid != event->tid;
    bool concerns_us = table->whole_machine || event->reporter == BY_PERF ||
                       (tracker->follows_forks && live_image(tracker, event->parent_pid));
    if (confirm_fork(tracker, event) || !concerns_us)
        return;
    struct image *parent = need_image(tracker, event->parent_pid, event->time);
    if (confirm_fork(tracker, event)) /* that scan found it */
        return;
    if (!parent && (is_thread || proc_scan_process(&tracker->context, event->pid, event->time) ||
                    tracker->context.viewer))
        return;

    struct image *image =
        is_thread ? parent : table_add_image(table, event->pid, ORIGIN_FORK, event->time);
    if (parent && !is_thread)
        mappings_inherit(&tracker->context, image, parent);
    const char *comm = parent ? creator_name(table, event, parent) : "[unknown]";
    table_add_thread(table, image, event->tid, comm, event->time)->fork_reporters = event->reporter;
}

static void apply_perf_exec(struct tracker *tracker, const struct task_event *event)
{
    /* With no fork since, what looked like the process's exit was its leader making way. */
    struct image *before = table_image(&tracker->table, event->pid);
    if (before && before->generation == tracker->table.generation &&
        event->time - before->ended < report_delay)
        before->exit_confirmed = false;
    struct image *image = live_image(tracker, event->pid);
    if (!image || image->scanned < event->time || strcmp(image->comm, event->comm) != 0)
        image = table_exec(&tracker->table, event->pid, event->comm, event->time);
    else if (image->previous_id) /* a scan saw its result first, and had to guess its time */
        table_redate_exec(&tracker->table, image, event->time);
    image->awaits_connector_exec = true;
}

/* At a set-uid exec perf reports the exec, and then an exit as it takes the task's events away. */
static void undo_false_exit(struct tracker *tracker, struct image *image, int64_t time)
{
    struct table *table = &tracker->table;
    struct thread *thread = table_thread(table, image->pid);
    if (!thread || thread->image != image || thread->exit_reporters != BY_PERF)
        return;
    tracker->detached += !table->whole_machine;
    thread->exit_reporters = BY_BOTH;
    table_add_thread(table, image, image->pid, thread->comm, thread->ended)->fork_reporters =
        BY_BOTH;
    mappings_read(&tracker->context, image, time);
}

/* The connector reports an exec after perf has reported it and its first mappings. */
static void apply_connector_exec(struct tracker *tracker, const struct task_event *event)
{
    struct table *table = &tracker->table;
    struct image *image = table_image(table, event->pid);
    if (image && (image->awaits_connector_exec || image->scanned >= event->time)) {
        if (image->awaits_connector_exec)
            undo_false_exit(tracker, image, event->time);
        image->uid_is_followed = image->awaits_connector_exec && !tracker->gap_since;
        image->awaits_connector_exec = false;
        return;
    }
    if (!table->whole_machine && (!image || image->exit_confirmed))
        return;
    /* If perf lets go of a task before it has reported the exec, all that it shows is an exit. */
    tracker->detached += !table->whole_machine && image->ended;

    struct proc_stat stat = {.comm = "[unknown]"};
    procfs_stat(tracker->context.proc, event->pid, &stat);
    mappings_read(&tracker->context, table_exec(table, event->pid, stat.comm, event->time),
                  event->time);
}

static void apply_exit(struct tracker *tracker, const struct task_event *event)
{
    struct thread *thread = table_thread(&tracker->table, event->tid);
    if (!thread)
        return;
    /* The connector speaks after the parent can have reaped the task, and its id been reused. */
    struct thread *older = thread->older;
    if (event->reporter == BY_CONNECTOR && older && older->exit_reporters == BY_PERF &&
        !thread->exit_reporters && event->time - older->ended < report_delay)
        thread = older;
    struct image *image = thread->image;
    if (image->pid != event->pid || (thread->exit_reporters & event->reporter))
        return;
    thread->exit_reporters |= event->reporter;
    table_end_thread(&tracker->table, thread, event->time);
    if (event->reporter != BY_CONNECTOR || !image->ended)
        return;

    /* Among the last threads, one that returned by itself says 0 whatever the process's code. */
    int status = (int)event->value;
    if (status || !image->exit_confirmed)
        image->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    image->exit_confirmed = true;
    table_touch(&tracker->table, image);
}

/*
 * The kernel takes perf events from a task that gains privilege, so what they report of a verified
 * task is its user's to see. The connector reports on everyone, and is believed only about exits.
 */
static bool is_for_viewer(struct tracker *tracker, const struct task_event *event)
{
    struct table *table = &tracker->table;
    struct image *image = table_image(table, event->pid);
    if (event->time <= tracker->verified)
        return false;
    if (event->reporter == BY_PERF)
        return event->type != TASK_EXEC || image || event->pid == table->command_pid ||
               proc_scan_process(&tracker->context, event->pid, event->time);
    struct thread *thread = table_thread(table, event->pid);
    if (event->type == TASK_EXEC && thread && thread->image->ended &&
        thread->exit_reporters == BY_PERF) {
        tracker->detached++;
        thread->exit_reporters = BY_BOTH;
    }
    return event->type == TASK_EXIT;
}

static void apply(struct tracker *tracker, struct task_event *event)
{
    struct table *table = &tracker->table;
    struct image *image;
    struct thread *thread;
    switch (event->type) {
    case TASK_FORK:
        apply_fork(tracker, event);
        break;
    case TASK_EXEC:
        (event->reporter == BY_PERF ? apply_perf_exec : apply_connector_exec)(tracker, event);
        break;
    case TASK_RENAME:
        if ((thread = table_thread(table, event->tid)) && !thread->ended)
            table_rename(table, thread, event->comm, event->time);
        break;
    case TASK_MAP:
        /* A scan may have taken it for ended, being ahead of these events. */
        if ((image = table_image(table, event->pid)
                         ?: proc_scan_process(&tracker->context, event->pid, event->time)))
            mappings_add(&tracker->context, image, event->tid, &event->map, event->time, true);
        break;
    case TASK_UID:
        if ((image = live_image(tracker, event->pid)) && image->uid != event->value) {
            image->uid = event->value;
            table_touch(table, image);
        }
        break;
    case TASK_EXIT:
        apply_exit(tracker, event);
        break;
    }
}

static int compare_events(const void *a, const void *b)
{
    const struct task_event *first = a, *second = b;
    return COMPARE(first->time, second->time) ?: COMPARE(first->sequence, second->sequence);
}

void tracker_advance(struct tracker *tracker, int64_t cutoff)
{
    vec_sort(&tracker->queue, compare_events);
    size_t kept = 0;
    vec_each(event, &tracker->queue) {
        if (event->time > cutoff) {
            tracker->queue.at[kept++] = *event;
            continue;
        }
        /* Tasks outside our pid namespace all show as 0. */
        if (event->pid && event->pid <= INT32_MAX &&
            (!tracker->context.viewer || is_for_viewer(tracker, event)))
            apply(tracker, event);
        free(event->map.path);
    }
    tracker->queue.len = kept;
    proc_scan_details(&tracker->context);
}

void tracker_note_gap(struct tracker *tracker, enum reporter reporter, int64_t since)
{
    bool repairing = tracker->wants_scan || tracker->unchecked.len;
    tracker->gap_since = repairing && tracker->gap_since ? MIN(tracker->gap_since, since) : since;
    tracker->wants_scan = true;
    tracker->table.generation += reporter == BY_PERF;
}

static void begin_scan(struct tracker *tracker)
{
    struct table *table = &tracker->table;
    if (table->whole_machine)
        procfs_processes(tracker->context.proc, &tracker->unchecked);
    size_t listed = tracker->unchecked.len;
    map_each(slot, &table->images) {
        const struct image *image = slot->pointer;
        if (!image->ended && image->pid && image->pid <= INT32_MAX &&
            !id_list_has(&(id_list){tracker->unchecked.at, listed, listed}, image->pid))
            vec_add(&tracker->unchecked, image->pid);
    }
    tracker->wants_scan = false;
}

bool tracker_scan(struct tracker *tracker, int64_t deadline)
{
    if (tracker->wants_scan && !tracker->unchecked.len)
        begin_scan(tracker);
    while (tracker->unchecked.len) {
        proc_scan_process(&tracker->context, tracker->unchecked.at[--tracker->unchecked.len],
                          tracker->gap_since);
        if (clock_monotonic() >= deadline)
            break;
    }
    return tracker->wants_scan || tracker->unchecked.len;
}

static struct thread *add_unknown_thread(struct tracker *tracker, uint32_t pid, uint32_t tid,
                                         int64_t time)
{
    struct table *table = &tracker->table;
    bool is_real = pid && pid <= INT32_MAX;
    /* The kernel shows -1 for a task that has already given up its ids. */
    const char *comm = is_real                          ? "[unknown]"
                       : pid                            ? "[exiting]"
                       : tracker->in_root_pid_namespace ? "swapper"
                                                        : "[outside]";
    struct image *image = table_image(table, pid);
    bool was_over = !image || image->ended;
    if (!image)
        image = table_add_image(table, pid, ORIGIN_SAMPLE, time);
    struct thread *thread =
        table_add_thread(table, image, tid, image->comm[0] ? image->comm : comm, time);
    if (is_real || (pid && was_over))
        table_end_thread(table, thread, time);
    return thread;
}

bool tracker_follows(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
{
    const struct thread *thread = table_thread_at(&tracker->table, pid, tid, time);
    /* A command is ours only from its exec. */
    return thread && (pid != tracker->table.command_pid || thread->image->of_command);
}

bool tracker_may_show(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
{
    struct table *table = &tracker->table;
    return !tracker->context.viewer || table_thread_at(table, pid, tid, time) ||
           (pid && pid <= INT32_MAX && proc_scan_process(&tracker->context, pid, time) &&
            table_thread_at(table, pid, tid, time));
}

struct thread *tracker_find_sampled(struct tracker *tracker, uint32_t pid, uint32_t tid,
                                    int64_t time)
{
    struct table *table = &tracker->table;
    if (tid > INT32_MAX)
        pid = tid;
    struct thread *thread = table_thread_at(table, pid, tid, time);
    bool doubtful = thread && thread->image->generation != table->generation &&
                    time >= tracker->gap_since && table_image(table, pid) == thread->image;
    if ((!thread || doubtful) && pid && pid <= INT32_MAX) {
        proc_scan_process(&tracker->context, pid, thread ? tracker->gap_since : time);
        thread = table_thread_at(table, pid, tid, time);
    }
    thread = thread ?: add_unknown_thread(tracker, pid, tid, time);
    thread->last_seen = MAX(thread->last_seen, time);

    struct image *image = thread->image;
    if (!image->sampled) {
        image->sampled = image->publishes_mappings = true;
        table_touch(table, image);
        /* A child often takes another uid and cgroup just after the fork. */
        if (!image->ended && !image->previous_id && !image->scanned)
            table_want_details(table, image);
    }
    return thread;
}

struct thread *tracker_find(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
{
    struct thread *thread = tracker_find_sampled(tracker, pid, tid, time);
    cgroups_follow(&tracker->context, thread->image, time);
    proc_scan_follow_uid(&tracker->context, thread->image, time);
    return thread;
}

void tracker_note_exit_code(struct tracker *tracker, uint32_t pid, int exit_code)
{
    struct image *image = table_image(&tracker->table, pid);
    if (!image || !image->of_command)
        return;
    table_end_image(&tracker->table, image, clock_monotonic());
    image->exit_code = exit_code;
    table_touch(&tracker->table, image);
}
