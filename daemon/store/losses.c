#include "store/losses.h"

#include "base/clock.h"

enum { MAX_ROWS = 4096, MAX_SPREAD_ROWS = 1000 };

static const struct {
    const char *reason, *unit;
} kinds[LOSS_KINDS] = {
    [LOSS_RING_FULL] = {"ring-full", "samples"},
    [LOSS_MALFORMED] = {"malformed", "samples"},
    [LOSS_STORE_BEHIND] = {"store-behind", "samples"},
    [LOSS_STORE_FAILED] = {"store-failed", "samples"},
    [LOSS_THROTTLED] = {"throttled", "episodes"},
    [LOSS_TIMER_LATE] = {"timer-late", "periods"},
    [LOSS_TASK_RECORDS] = {"task-ring-full", "records"},
    [LOSS_CONNECTOR] = {"connector-overflow", "episodes"},
    [LOSS_METADATA] = {"metadata-dropped", "rows"},
    [LOSS_DETACHED] = {"detached", "processes"},
    [LOSS_COUNT_RECORDS] = {"count-ring-full", "records"},
    [LOSS_UNREACHABLE] = {"file-unreachable", "stacks"},
    [LOSS_NOT_PERMITTED] = {"not-permitted", "samples"},
    [LOSS_CPU_RETURNED] = {"cpu-came-online", "episodes"},
    [LOSS_NAMES] = {"names-dropped", "names"},
    [LOSS_BPF_SKIPPED] = {"bpf-skipped", "periods"},
    [LOSS_RUNTIME_UNKNOWN] = {"runtime-unknown", "stacks"},
    [LOSS_CODE_UNREADABLE] = {"code-unreadable", "stacks"},
    [LOSS_DETAILS] = {"details-dropped", "records"},
    [LOSS_UNTRACED] = {"too-many-threads", "records"},
    [LOSS_TRACE_SKIPPED] = {"trace-skipped", "records"},
    [LOSS_PROBE_LATE] = {"probe-late", "processes"},
    [LOSS_PROBE_MISSED] = {"probe-missed", "processes"},
    [LOSS_LET_GO] = {"heap-let-go", "episodes"},
};

const char *loss_reason(enum loss loss)
{
    return kinds[loss].reason;
}

const char *loss_unit(enum loss loss)
{
    return kinds[loss].unit;
}

bool loss_is_of_samples(enum loss loss)
{
    return strcmp(kinds[loss].unit, "samples") == 0;
}

/* Lost samples are set against those of a window, so their times matter more. */
static int64_t step_of(const struct losses *losses, enum loss reason)
{
    return (loss_is_of_samples(reason) ? 100 * MILLISECOND : SECOND) << losses->coarsening;
}

static void add_row(struct losses *losses, struct loss_row row)
{
    int64_t step = row.time_ns / step_of(losses, row.reason);
    size_t number = map_get(&losses->numbers, step, row.reason);
    if (!number) {
        vec_add(&losses->rows, row);
        map_put(&losses->numbers, step, row.reason, losses->rows.len);
        return;
    }
    struct loss_row *known = &losses->rows.at[number - 1];
    known->count += row.count;
    known->time_ns = MIN(known->time_ns, row.time_ns);
}

/* Rows pile up while the database cannot be written. */
static void coarsen(struct losses *losses)
{
    size_t count = losses->rows.len;
    losses->rows.len = 0;
    losses->coarsening++;
    map_free(&losses->numbers);
    for (size_t i = 0; i < count; i++)
        add_row(losses, losses->rows.at[i]);
}

void losses_add(struct losses *losses, enum loss reason, uint64_t count, int64_t time_ns)
{
    if (!count)
        return;
    losses->totals[reason] += count;
    add_row(losses, (struct loss_row){time_ns, count, reason});
    while (losses->rows.len > MAX_ROWS)
        coarsen(losses);
}

void losses_spread(struct losses *losses, enum loss reason, uint64_t count, int64_t since_ns,
                   int64_t until_ns)
{
    uint64_t span = until_ns > since_ns ? until_ns - since_ns : 0;
    uint64_t parts = MIN(span / step_of(losses, reason) + 1, MIN(count, MAX_SPREAD_ROWS));
    /* Each part is dated in the middle of its share of the time. */
    for (uint64_t i = 0; i < parts; i++)
        losses_add(losses, reason, count / parts + (i < count % parts),
                   since_ns + (int64_t)(span / parts * i + span / parts / 2));
}

void losses_add_all(struct losses *losses, const struct losses *more)
{
    vec_each(row, &more->rows)
        losses_add(losses, row->reason, row->count, row->time_ns);
}

uint64_t losses_count_samples(const struct losses *losses)
{
    uint64_t count = 0;
    for (int reason = 0; reason < LOSS_KINDS; reason++)
        count += loss_is_of_samples(reason) ? losses->totals[reason] : 0;
    return count;
}

void losses_release(struct losses *losses)
{
    vec_free(&losses->rows);
    map_free(&losses->numbers);
    *losses = (struct losses){0};
}
