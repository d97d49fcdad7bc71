#include "track/tracker.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "track/census.h"
#include "track/procfs.h"

/* The two sources report the same thing within this time. */
static const int64_t echo_ns = SECOND;

void tracker_free(struct tracker *tracker)
{
    vec_each(event, &tracker->queue)
        free(event->map.path);
    vec_free(&tracker->queue);
    vec_free(&tracker->unchecked);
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
    return live_image(tracker, pid) ?: census_check(&tracker->table, pid, time);
}

static const char *creator_name(const struct table *table, const struct task_event *event,
                                const struct image *parent)
{
    const struct thread *creator = table_thread(table, event->parent_tid);
    return creator && creator->image == parent ? creator->row.comm : parent->row.comm;
}

/* Returns whether the fork is one that we know of already. */
static bool confirm_fork(struct tracker *tracker, const struct task_event *event)
{
    struct table *table = &tracker->table;
    struct thread *thread = table_thread(table, event->tid);
    if (!thread || thread->image->row.pid != event->pid)
        return false;
    if (thread->scanned || thread->image->scanned >= event->time)
        return event->time <= MAX(thread->scanned, thread->image->scanned);
    if ((thread->fork_sources & event->source) || thread->exit_sources ||
        event->time - thread->started > echo_ns)
        return false;
    thread->fork_sources |= event->source;

    /* Only perf knows the real creator: of a thread, and under CLONE_PARENT. */
    struct image *parent = live_image(tracker, event->parent_pid);
    if (event->source == SOURCE_PERF && parent) {
        if (parent != thread->image && parent->row.id != thread->image->row.parent_id)
            table_inherit(table, thread->image, parent);
        table_rename(table, thread, creator_name(table, event, parent), thread->started);
    }
    return true;
}

static void apply_fork(struct tracker *tracker, const struct task_event *event)
{
    struct table *table = &tracker->table;
    bool is_thread = event->pid != event->tid;
    bool concerns_us = table->whole_machine || event->source == SOURCE_PERF ||
                       (tracker->follows_forks && live_image(tracker, event->parent_pid));
    if (confirm_fork(tracker, event) || !concerns_us)
        return;
    struct image *parent = need_image(tracker, event->parent_pid, event->time);
    if (confirm_fork(tracker, event)) /* that scan found it */
        return;
    if (!parent && (is_thread || census_check(table, event->pid, event->time) || table->viewer))
        return;

    struct image *image =
        is_thread ? parent : table_add_image(table, event->pid, "fork", event->time);
    if (parent && !is_thread)
        table_inherit(table, image, parent);
    const char *comm = parent ? creator_name(table, event, parent) : "[unknown]";
    table_add_thread(table, image, event->tid, comm, event->time)->fork_sources = event->source;
}

static void apply_perf_exec(struct tracker *tracker, const struct task_event *event)
{
    /* With no fork since, what looked like the process's exit was its leader making way. */
    struct image *before = table_image(&tracker->table, event->pid);
    if (before && before->generation == tracker->table.generation &&
        event->time - before->ended < echo_ns)
        before->exit_confirmed = false;
    struct image *image = live_image(tracker, event->pid);
    if (!image || image->scanned < event->time || strcmp(image->row.comm, event->comm) != 0)
        image = table_exec(&tracker->table, event->pid, event->comm, event->time);
    else if (image->row.previous_id) /* a scan saw its result first, and had to guess its time */
        table_redate_exec(&tracker->table, image, event->time);
    image->awaits_connector_exec = true;
}

/* At a set-uid exec perf reports the exec, and then an exit as it takes the task's events away. */
static void undo_false_exit(struct tracker *tracker, struct image *image, int64_t time)
{
    struct table *table = &tracker->table;
    struct thread *thread = table_thread(table, image->row.pid);
    if (!thread || thread->image != image || thread->exit_sources != SOURCE_PERF)
        return;
    tracker->detached += !table->whole_machine;
    thread->exit_sources = SOURCE_BOTH;
    table_add_thread(table, image, image->row.pid, thread->row.comm, thread->ended)->fork_sources =
        SOURCE_BOTH;
    census_read_maps(table, image, time);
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
    procfs_stat(table->proc, event->pid, &stat);
    census_read_maps(table, table_exec(table, event->pid, stat.comm, event->time), event->time);
}

static void apply_exit(struct tracker *tracker, const struct task_event *event)
{
    struct thread *thread = table_thread(&tracker->table, event->tid);
    if (!thread)
        return;
    /* The connector speaks after the parent can have reaped the task, and its id been reused. */
    struct thread *older = thread->older;
    if (event->source == SOURCE_CONNECTOR && older && older->exit_sources == SOURCE_PERF &&
        !thread->exit_sources && event->time - older->ended < echo_ns)
        thread = older;
    struct image *image = thread->image;
    if (image->row.pid != event->pid || (thread->exit_sources & event->source))
        return;
    thread->exit_sources |= event->source;
    table_end_thread(&tracker->table, thread, event->time);
    if (event->source != SOURCE_CONNECTOR || !image->ended)
        return;

    /* Among the last threads, one that returned by itself says 0 whatever the process's code. */
    int status = (int)event->value;
    if (status || !image->exit_confirmed)
        image->row.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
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
    if (event->source == SOURCE_PERF)
        return event->type != TASK_EXEC || image || event->pid == table->command_pid ||
               census_check(table, event->pid, event->time);
    struct thread *thread = table_thread(table, event->pid);
    if (event->type == TASK_EXEC && thread && thread->image->ended &&
        thread->exit_sources == SOURCE_PERF) {
        tracker->detached++;
        thread->exit_sources = SOURCE_BOTH;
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
        (event->source == SOURCE_PERF ? apply_perf_exec : apply_connector_exec)(tracker, event);
        break;
    case TASK_RENAME:
        if ((thread = table_thread(table, event->tid)) && !thread->ended)
            table_rename(table, thread, event->comm, event->time);
        break;
    case TASK_MAP:
        /* A scan may have taken it for ended, being ahead of these events. */
        if ((image =
                 table_image(table, event->pid) ?: census_check(table, event->pid, event->time)))
            table_map(table, image, event->tid, &event->map, event->time, true);
        break;
    case TASK_UID:
        if ((image = live_image(tracker, event->pid)) && image->row.uid != event->value) {
            image->row.uid = event->value;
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
            (!tracker->table.viewer || is_for_viewer(tracker, event)))
            apply(tracker, event);
        free(event->map.path);
    }
    tracker->queue.len = kept;
    census_read_details(&tracker->table);
}

void tracker_note_gap(struct tracker *tracker, enum event_source source, int64_t since)
{
    bool repairing = tracker->wants_census || tracker->unchecked.len;
    tracker->gap_since = repairing && tracker->gap_since ? MIN(tracker->gap_since, since) : since;
    tracker->wants_census = true;
    tracker->table.generation += source == SOURCE_PERF;
}

static void begin_census(struct tracker *tracker)
{
    struct table *table = &tracker->table;
    if (table->whole_machine)
        procfs_processes(table->proc, &tracker->unchecked);
    size_t listed = tracker->unchecked.len;
    map_each(slot, &table->images) {
        const struct image *image = slot->pointer;
        if (!image->ended && image->row.pid && image->row.pid <= INT32_MAX &&
            !id_list_has(&(id_list){tracker->unchecked.at, listed, listed}, image->row.pid))
            vec_add(&tracker->unchecked, image->row.pid);
    }
    tracker->wants_census = false;
}

bool tracker_census(struct tracker *tracker, int64_t deadline)
{
    if (tracker->wants_census && !tracker->unchecked.len)
        begin_census(tracker);
    while (tracker->unchecked.len) {
        census_check(&tracker->table, tracker->unchecked.at[--tracker->unchecked.len],
                     tracker->gap_since);
        if (clock_monotonic() >= deadline)
            break;
    }
    return tracker->wants_census || tracker->unchecked.len;
}

static struct thread *thread_at(const struct table *table, uint32_t pid, uint32_t tid, int64_t time)
{
    struct thread *found = NULL;
    for (struct thread *thread = table_thread(table, tid); thread; thread = thread->older) {
        if (thread->image->row.pid != pid)
            continue;
        found = thread;
        if (thread->started <= time)
            break;
    }
    return found;
}

static struct thread *make_up(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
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
        image = table_add_image(table, pid, "sample", time);
    struct thread *thread =
        table_add_thread(table, image, tid, image->row.comm[0] ? image->row.comm : comm, time);
    if (is_real || (pid && was_over))
        table_end_thread(table, thread, time);
    return thread;
}

bool tracker_follows(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
{
    const struct thread *thread = thread_at(&tracker->table, pid, tid, time);
    /* A command is ours only from its exec. */
    return thread && (pid != tracker->table.command_pid || thread->image->of_command);
}

bool tracker_vouches(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
{
    struct table *table = &tracker->table;
    return !table->viewer || thread_at(table, pid, tid, time) ||
           (pid && pid <= INT32_MAX && census_check(table, pid, time) &&
            thread_at(table, pid, tid, time));
}

struct thread *tracker_find_sampled(struct tracker *tracker, uint32_t pid, uint32_t tid,
                                    int64_t time)
{
    struct table *table = &tracker->table;
    if (tid > INT32_MAX)
        pid = tid;
    struct thread *thread = thread_at(table, pid, tid, time);
    bool doubtful = thread && thread->image->generation != table->generation &&
                    time >= tracker->gap_since && table_image(table, pid) == thread->image;
    if ((!thread || doubtful) && pid && pid <= INT32_MAX) {
        census_check(table, pid, thread ? tracker->gap_since : time);
        thread = thread_at(table, pid, tid, time);
    }
    thread = thread ?: make_up(tracker, pid, tid, time);
    thread->last_seen = MAX(thread->last_seen, time);

    struct image *image = thread->image;
    if (!image->sampled) {
        image->sampled = image->lists_mappings = true;
        table_touch(table, image);
        /* A child often takes another uid and cgroup just after the fork. */
        if (!image->ended && !image->row.previous_id && !image->scanned)
            table_want_details(table, image);
    }
    return thread;
}

struct thread *tracker_find(struct tracker *tracker, uint32_t pid, uint32_t tid, int64_t time)
{
    struct thread *thread = tracker_find_sampled(tracker, pid, tid, time);
    census_follow_cgroup(&tracker->table, thread->image, time);
    return thread;
}

void tracker_note_exit_code(struct tracker *tracker, uint32_t pid, int exit_code)
{
    struct image *image = table_image(&tracker->table, pid);
    if (!image || !image->of_command)
        return;
    table_end_image(&tracker->table, image, clock_monotonic());
    image->row.exit_code = exit_code;
    table_touch(&tracker->table, image);
}
