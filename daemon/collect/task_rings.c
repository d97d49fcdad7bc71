#include "collect/task_rings.h"

#include "pmu/record.h"

enum { LARGEST_TASK_RECORD = 4096 + 256 };

static void count_lost(struct task_rings *rings, uint64_t count, int64_t time)
{
    pipeline_count_lost_metadata(rings->pipeline, LOSS_TASK_RECORDS, count, time);
    rings->lost += count;
}

static int64_t drain_ring(struct task_rings *rings, struct ring *ring, int64_t latest)
{
    struct tracker *tracker = rings->pipeline->tracker;
    uint64_t head = ring_head(ring), id;
    struct ring_record record;
    while (ring_next(ring, head, rings->pipeline->shared->scratch, &record) > 0) {
        if (record.header.type == PERF_RECORD_LOST)
            count_lost(rings, record_lost_count(&record),
                       (int64_t)map_get(&rings->filled, ring->cpu, 0) ?: latest);
        const char *cgroup = record_parse_cgroup(&record, &id);
        if (cgroup)
            cgroup_paths_add(&tracker->context.cgroup_paths, id, cgroup);
        struct task_event event;
        if (!record_parse_task(&record, &event))
            continue;
        rings->last_event = latest = event.time;
        bool is_new_process = event.type == TASK_FORK && event.pid == event.tid;
        if (is_new_process && rings->contexts->plan->follow != FOLLOW_ALL)
            continue;
        if (event.type == TASK_FORK)
            sources_call(rings->sources, note_fork, &event);
        tracker_queue(tracker, event);
    }
    /* The kernel reports a loss only with its next record, which may be long in coming. */
    bool was_full = ring_has_filled(ring, LARGEST_TASK_RECORD);
    ring_release(ring);
    if (!was_full)
        return INT64_MAX;
    map_put(&rings->filled, ring->cpu, 0, rings->last_filled = MAX(latest, 1));
    return latest;
}

int64_t task_rings_drain(struct task_rings *rings, int64_t drained)
{
    int64_t gap = INT64_MAX;
    vec_each(cpu, &rings->contexts->cpus) {
        int64_t since = drain_ring(rings, &cpu->tasks, drained);
        gap = MIN(gap, since);
    }
    return gap;
}

void task_rings_finish(struct task_rings *rings, int64_t time)
{
    uint64_t total = contexts_lost_task_records(rings->contexts);
    count_lost(rings, total - MIN(total, rings->lost), rings->last_filled ?: time);
    map_free(&rings->filled);
}
