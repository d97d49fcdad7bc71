#include "track/proc_scan.h"

#include "base/clock.h"
#include "base/text.h"
#include "track/cgroups.h"
#include "track/mappings.h"

enum { MAX_ANCESTORS = 64 };
/* /proc rounds start times down, so a later one by this much is another process. */
static const int64_t uid_pause = 500 * MILLISECOND;
static const int64_t birth_slack = 5 * MILLISECOND;
static const int64_t exec_timeout = 100 * MILLISECOND;

static void check_threads(struct track_context *context, struct image *image, const id_list *tids,
                          int64_t now)
{
    vec_each(tid, tids) {
        struct proc_stat stat;
        if (procfs_stat(context->proc, *tid, &stat) < 0)
            continue;
        struct thread *thread = table_thread(context->table, *tid);
        if (!thread || thread->image != image) {
            if (stat.dead)
                continue;
            thread = table_add_thread(context->table, image, *tid, stat.comm,
                                      MAX(procfs_start_time(&stat), image->started));
            thread->scanned = now;
        }
        table_rename(context->table, thread, stat.comm, now);
        if (stat.dead)
            table_end_thread(context->table, thread, now);
    }
    for (struct thread *thread = image->threads, *next; thread; thread = next) {
        next = thread->next;
        if (!id_list_has(tids, thread->tid))
            table_end_thread(context->table, thread, now);
    }
}

static bool read_uid(const struct track_context *context, struct image *image, uint32_t tid)
{
    if (image->uid_is_followed && image->uid != UNKNOWN)
        return true;
    struct proc_status status;
    if (procfs_status(context->proc, tid, &status) < 0 || status.pid != image->pid ||
        !track_may_see(context, tid))
        return false;
    image->uid = status.uid;
    return true;
}

void proc_scan_follow_uid(struct track_context *context, struct image *image, int64_t time)
{
    int64_t before = image->uid;
    if (!context->table->uids || image->ended || !image->pid || time < image->uid_read + uid_pause)
        return;
    image->uid_read = clock_monotonic();
    if (read_uid(context, image, table_live_tid(context->table, image)) && image->uid != before)
        table_touch(context->table, image);
}

static struct image *adopt(struct track_context *context, uint32_t pid,
                           const struct proc_stat *stat, int64_t now)
{
    struct image *image =
        table_add_image(context->table, pid, ORIGIN_SCAN, procfs_start_time(stat));
    table_add_thread(context->table, image, pid, stat->comm, image->started)->scanned = now;
    const struct image *parent = table_image(context->table, stat->parent_pid);
    if (parent && parent != image) {
        image->parent_id = table_is_relevant(context->table, parent) ? parent->id : 0;
        image->of_command = parent->of_command;
    }
    image->of_command |= context->table->command_has_begun && pid == context->table->command_pid;
    if (context->table->cgroup) /* its children, who come next, need to know whether it is listed */
        image->cgroup = procfs_cgroup(context->proc, pid);
    if (context->table->uids) /* likewise, and it may be gone before details are read */
        read_uid(context, image, pid);
    image->parent_pid = stat->parent_pid;
    image->scanned = now;
    table_want_details(context->table, image);
    return image;
}

static struct image *check(struct track_context *context, uint32_t pid, int64_t since,
                           unsigned depth)
{
    int64_t now = clock_monotonic();
    struct image *image = table_image(context->table, pid);
    struct proc_stat stat;
    id_list tids = {0};
    int result =
        procfs_stat(context->proc, pid, &stat) ?: procfs_threads(context->proc, pid, &tids);
    /* Out of descriptors or memory, we learn nothing. */
    if (result < 0 && result != -ENOENT && result != -ESRCH)
        return image && !image->ended ? image : NULL;
    bool lives = result == 0 && !(stat.dead && stat.threads <= 1) && track_may_see(context, pid);
    bool same = lives && image && procfs_start_time(&stat) < image->born + birth_slack;
    bool execed = same && mappings_show_exec(context, image);

    if (image && image->generation != context->table->generation && (!same || execed))
        space_forget(&image->space, since); /* it is too late to learn what it mapped */
    if (image)
        image->generation = context->table->generation;
    if (image && context->table->uids) /* a change may have been among what was lost */
        image->uid_is_followed = false;
    if (image && !lives)
        table_end_image(context->table, image, now);
    if (!lives || (same && image->ended)) {
        vec_free(&tids);
        return NULL;
    }

    if (execed) {
        image = table_exec(context->table, pid, stat.comm, MAX(since, image->started + 1));
        image->scanned = now;
    } else if (!same) {
        /* A parent comes first, so that its child can refer to it. */
        bool wants_parent =
            context->table->whole_machine || id_list_has(&context->targets, stat.parent_pid);
        if (wants_parent && stat.parent_pid && stat.parent_pid != pid && depth < MAX_ANCESTORS &&
            !table_image(context->table, stat.parent_pid))
            check(context, stat.parent_pid, since, depth + 1);
        image = adopt(context, pid, &stat, now);
        since = image->started;
    }
    check_threads(context, image, &tids, now);
    mappings_read(context, image, since);
    vec_free(&tids);
    return image;
}

struct image *proc_scan_process(struct track_context *context, uint32_t pid, int64_t since)
{
    return check(context, pid, since, 0);
}

static bool is_in_exec(const struct image *image)
{
    return clock_monotonic() - image->started <= exec_timeout;
}

/* /proc runs ahead of events, and may already tell of the next program or of another user's. */
static bool still_runs(const struct track_context *context, const struct image *image, uint32_t tid)
{
    AUTO_FREE char *exe = procfs_exe(context->proc, tid);
    return exe && text_equal(exe, image->exe) && track_may_see(context, tid);
}

/* These return false if exec has not got far enough yet. */
static bool read_script(const struct track_context *context, struct image *image, uint32_t tid)
{
    if (context->arguments == ARGUMENTS_NONE || image->script || image->ended)
        return true;
    if (!image->exe)
        return !is_in_exec(image);
    AUTO_FREE char *script = NULL;
    /* Its arguments are put in place only after its file is mapped. */
    if (!procfs_script(context->proc, tid, image->exe, &script))
        return !is_in_exec(image);
    if (script && still_runs(context, image, tid))
        image->script = TAKE(script);
    return true;
}

static bool read_args(const struct track_context *context, struct image *image, uint32_t tid)
{
    /* Arguments can hold secrets: as a rule, only those of what the user launched are kept. */
    bool is_wanted = context->arguments == ARGUMENTS_ALL ||
                     (context->arguments == ARGUMENTS_OF_COMMANDS && image->of_command);
    if (!is_wanted || image->args || image->ended)
        return true;
    AUTO_FREE char *args = procfs_args(context->proc, tid);
    if (args && still_runs(context, image, tid))
        image->args = TAKE(args);
    return image->args || !is_in_exec(image);
}

static bool read_details(struct track_context *context, struct image *image)
{
    uint32_t tid = table_live_tid(context->table, image);
    if (image->replaced_by_exec || table_image(context->table, image->pid) != image ||
        !read_uid(context, image, tid))
        return true;
    if (!image->ended || !image->cgroup)
        cgroups_read(context, image);
    table_touch(context->table, image);

    /* Without records of mappings, only /proc can tell the program. The name shows a later exec. */
    struct proc_stat stat;
    if (context->ignores_code && !image->exe && !image->ended) {
        AUTO_FREE char *exe = procfs_exe(context->proc, tid);
        if (procfs_stat(context->proc, tid, &stat) == 0 && strcmp(stat.comm, image->comm) == 0)
            image->exe = TAKE(exe);
    }

    bool has_script = read_script(context, image, tid);
    return read_args(context, image, tid) && has_script;
}

void proc_scan_details(struct track_context *context)
{
    size_t kept = 0;
    vec_each(image, &context->table->wanting_details) {
        (*image)->wants_details = !read_details(context, *image);
        if ((*image)->wants_details)
            context->table->wanting_details.at[kept++] = *image;
    }
    context->table->wanting_details.len = kept;
}
