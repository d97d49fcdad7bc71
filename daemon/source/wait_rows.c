#include "source/wait_rows.h"

void wait_frames_add(wait_frames *frames, const struct code_address *more, size_t count)
{
    vec_reserve(frames, frames->len + count + 1);
    if (!frames->len)
        vec_add(frames, {0});
    for (size_t i = 0; i < count; i++)
        vec_add(frames, {module_ref(more[i].module), more[i].offset});
}

void wait_frames_free(wait_frames *frames)
{
    for (size_t i = 1; i < frames->len; i++)
        module_unref(frames->at[i].module);
    vec_free(frames);
}

void wait_rows_add(struct pipeline *pipeline, unsigned channel, int cpu,
                   const struct capture_wait *wait, wait_frames *frames, enum cut cut)
{
    int64_t throttled = wait->throttled ?: wait->until;
    const struct {
        const char *name;
        int64_t until;
    } states[] = {{wait->is_preempted ? SCHEMA_PREEMPTED : SCHEMA_SLEEPING,
                   MIN(wait->woken && !wait->is_preempted ? wait->woken : throttled, throttled)},
                  {SCHEMA_RUNNABLE, throttled},
                  {SCHEMA_THROTTLED, wait->until}};
    double scale = wait->weight ? (double)wait->weight / (double)(wait->until - wait->since) : 1;
    int64_t since = wait->since;
    for (size_t i = 0; i < LENGTH(states); i++) {
        int64_t until = MIN(states[i].until, wait->until);
        if (until <= since)
            continue;
        int64_t length = scale > 1 ? (int64_t)((double)(until - since) * scale) : until - since;
        frames->at[0] = marks_get(&pipeline->marks, SCHEMA_MARK_OF_WAIT, "%s", states[i].name);
        pipeline_add_stretch(pipeline,
                             &(struct stretch){wait->pid, wait->tid, cpu, channel, until - length,
                                               until, frames->at, frames->len, cut});
        since = until;
    }
}
