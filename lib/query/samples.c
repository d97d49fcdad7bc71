#include "query/samples.h"

#include "query/sample_cache.h"
#include "query/wait_time.h"

enum { SAMPLES_AT_ONCE = 128 };

struct sample_scan {
    struct profile *profile;
    struct stack_reader *stacks;
    bool wants_tasks, wants_cpus;
    int task; /* of the sample before, or -1 */
    bool has_waits;
    int64_t since_ns, until_ns; /* what waits are cut down to */
    struct map freed;           /* the times of the blocks that are not in use */
    int64_t task_id;
    size_t count;
    int64_t stack_ids[SAMPLES_AT_ONCE];
    struct entry entries[SAMPLES_AT_ONCE];
};

/* In short loops of their own, the CPU waits for the memory of several samples at once. */
static int add_samples(struct sample_scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        TRY(stack_reader_find(scan->stacks, scan->stack_ids[i], &scan->entries[i]));
    const struct profile *profile = scan->profile;
    for (size_t i = 0; i < scan->count; i++) {
        uint32_t first = profile->nodes.at[scan->entries[i].node].first_entry;
        if (first)
            __builtin_prefetch(&profile->entries.at[first - 1]);
    }
    for (size_t i = 0; i < scan->count; i++)
        TRY((scan->has_waits ? wait_time_add : profile_add)(scan->profile, scan->entries[i]));
    scan->count = 0;
    return 0;
}

static int take_sample(void *context, const struct stored_sample *sample)
{
    struct sample_scan *scan = context;
    struct selection *selection = &scan->profile->selection;
    if (scan->freed.count && map_get(&scan->freed, sample->time_ns, 0))
        return 0;
    if (scan->wants_tasks && (scan->task < 0 || sample->task_id != scan->task_id))
        scan->task = selection_task(selection, scan->task_id = sample->task_id);
    int task = scan->wants_tasks ? scan->task : 0;
    TRY(task);
    if ((scan->wants_tasks && !selection->tasks.at[task].matches) ||
        (selection->cpus.len && !id_list_has(&selection->cpus, sample->cpu)))
        return 0;
    scan->stack_ids[scan->count] = sample->stack_id;
    struct entry *entry = &scan->entries[scan->count];
    *entry = (struct entry){sample->time_ns, .samples = sample->count,
                            .weight = sample->weight * sample->count, .task = task,
                            .cpu = scan->wants_cpus ? sample->cpu : 0};
    scan->count +=
        !scan->has_waits || wait_time_clip(selection, scan->since_ns, scan->until_ns, entry);
    return scan->count < SAMPLES_AT_ONCE ? 0 : add_samples(scan);
}

static int scan_table(struct sample_scan *scan, int64_t since_ns, int64_t until_ns)
{
    const struct selection *selection = &scan->profile->selection;
    AUTO_SAMPLE_CURSOR cursor = {selection->query->db,
                                 scan->profile->step_ns || scan->has_waits || scan->freed.count
                                     ? SAMPLE_TIME
                                 : scan->wants_cpus  ? SAMPLE_CPU
                                 : scan->wants_tasks ? SAMPLE_TASK
                                                     : SAMPLE_STACK_AND_WEIGHT,
                                 selection->query->error};
    return sample_cursor_each(&cursor, selection_samples(selection, since_ns, until_ns),
                              take_sample, scan);
}

static int take_freeing(void *context, const struct stored_sample *freeing)
{
    struct sample_scan *scan = context;
    map_put(&scan->freed, freeing->time_ns - freeing->weight, 0, 1);
    return query_check_view(scan->profile->selection.query,
                            scan->freed.size * sizeof(struct map_slot));
}

static int scan_in_use(struct sample_scan *scan, int64_t since_ns, int64_t until_ns)
{
    const struct selection *selection = &scan->profile->selection;
    AUTO_SAMPLE_CURSOR cursor = {selection->query->db, SAMPLE_TIME, selection->query->error};
    struct sample_span span = {selection->freed_channel_id, 0, since_ns, selection->until_ns};
    int result = sample_cursor_each(&cursor, span, take_freeing, scan);
    result = result < 0 ? result : scan_table(scan, since_ns, until_ns);
    map_free(&scan->freed);
    return result < 0 ? result : add_samples(scan);
}

int samples_read(struct profile *profile, struct stack_reader *stacks, int64_t since_ns,
                 int64_t until_ns)
{
    struct selection *selection = &profile->selection;
    struct sample_scan scan = {profile,
                               stacks,
                               (profile->detail & PROFILE_TASKS) ||
                                   selection_filters_tasks(selection),
                               (profile->detail & PROFILE_CPUS) || selection->cpus.len,
                               .task = -1,
                               .since_ns = since_ns,
                               .until_ns = until_ns};
    /* These two are not from the cache, which does not keep each sample's time. */
    if (selection->freed_channel_id)
        return scan_in_use(&scan, since_ns, until_ns);
    profile->is_unordered = scan.has_waits = wait_time_applies(selection);
    if (scan.has_waits) {
        TRY(scan_table(&scan, since_ns, wait_time_horizon(until_ns)));
        return add_samples(&scan);
    }
    int64_t cached_since_ns = since_ns, cached_until_ns = until_ns;
    sample_cache_narrow(selection, profile->step_ns, &cached_since_ns, &cached_until_ns);
    TRY(scan_table(&scan, since_ns, cached_since_ns));
    TRY(sample_cache_read(selection, cached_since_ns, cached_until_ns, take_sample, &scan));
    TRY(scan_table(&scan, cached_until_ns, until_ns));
    return add_samples(&scan);
}
