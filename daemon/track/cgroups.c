#include "track/cgroups.h"

#include "base/clock.h"
#include "base/text.h"

static const int64_t min_cgroup_pause = 100 * MILLISECOND, max_cgroup_pause = 500 * MILLISECOND;
/* Where samples tell the cgroup, /proc is needed only for processes that do not run. */
static const int64_t max_sleeper_cgroup_pause = 10 * SECOND;

void cgroups_read(struct track_context *context, struct image *image)
{
    AUTO_FREE char *cgroup = procfs_cgroup(context->proc, table_live_tid(context->table, image));
    image->cgroup_read = clock_monotonic();
    free(image->former_cgroup);
    image->former_cgroup = mem_strdup(image->cgroup);
    if (!cgroup || text_equal(cgroup, image->cgroup))
        return;
    cgroup_paths_look_up(&context->cgroup_paths, cgroup);
    table_set_cgroup(context->table, image, cgroup);
}

void cgroups_follow(struct track_context *context, struct image *image, int64_t time)
{
    /* Most moves come soon after the start, so the pause grows with age. */
    int64_t last = MAX(MAX(image->cgroup_read, image->cgroup_sampled), image->started);
    int64_t pause =
        MIN(MAX(last - image->started, min_cgroup_pause),
            context->cgroup_paths.hierarchy ? max_sleeper_cgroup_pause : max_cgroup_pause);
    /* A child is often moved to its cgroup just after the fork. */
    bool is_inherited = !image->cgroup_read && !image->cgroup_sampled;
    bool is_due =
        is_inherited || time > last + pause || !table_covers_cgroup(context->table, image->cgroup);
    if (is_due && !image->ended && image->pid &&
        track_may_see(context, table_live_tid(context->table, image)))
        cgroups_read(context, image);
    /* A cgroup's events see nothing outside it, wherever the process is by now. */
    if (!table_covers_cgroup(context->table, image->cgroup))
        table_set_cgroup(context->table, image, context->table->cgroup);
}

const char *cgroups_of_sample(struct track_context *context, struct thread *thread, uint64_t id,
                              int64_t time)
{
    struct image *image = thread->image;
    if (!id || !image->pid) {
        cgroups_follow(context, image, time);
        return image->cgroup;
    }
    /* Whatever a cgroup's events saw was in it, or below. */
    const char *path = cgroup_paths_find(&context->cgroup_paths, id, context->proc, thread->tid)
                           ?: context->table->cgroup;
    if (!path)
        return "";
    if (time > MAX(image->cgroup_sampled, image->cgroup_read) ||
        !table_covers_cgroup(context->table, image->cgroup))
        table_set_cgroup(context->table, image, path);
    image->cgroup_sampled = MAX(image->cgroup_sampled, time);
    return path;
}
