#include "store/shedding.h"

#include "base/clock.h"

enum {
    LARGEST_BATCH = 64 << 20,
    MAX_WAITING_BYTES = 64 << 20,
    /* However small the size cap, this much is no reason to drop anything. */
    SMALL_COMMIT = 1 << 20,
    SMALL_SEGMENTS = 8 << 20,
};
/* A short failure costs nothing; after this long, memory must not go on growing. */
static const int64_t longest_failure = 5 * SECOND;

static enum loss reason_of(const struct store_load *load)
{
    return load->failing_since ? LOSS_STORE_FAILED : LOSS_STORE_BEHIND;
}

static void drop_samples(struct batch *batch, enum loss reason)
{
    batch->is_shed |= batch->samples.len > 0;
    vec_each(sample, &batch->samples)
        losses_add(&batch->losses, sample->is_detail ? LOSS_DETAILS : reason, 1, sample->time_ns);
    batch->samples.len = 0;
}

bool shedding_refuses_row(struct batch *batch, const struct sample_row *row)
{
    if (batch_bytes(batch) < LARGEST_BATCH)
        return false;
    losses_add(&batch->losses, row->is_detail ? LOSS_DETAILS : LOSS_STORE_BEHIND, 1, row->time_ns);
    return true;
}

bool shedding_before_submit(const struct store_load *load, struct batch *batch)
{
    int64_t failing_since = load->failing_since;
    bool can_wait = !failing_since ||
                    (clock_monotonic() - failing_since < longest_failure && !load->has_backlog);
    if (can_wait && load->waiting_bytes < MAX_WAITING_BYTES)
        return false;
    drop_samples(batch, reason_of(load));
    batch->is_shed = true;
    losses_add(&batch->losses, LOSS_METADATA, batch_metadata_rows(batch), batch->closed_ns);
    batch_free_rows(batch);
    return true;
}

void shedding_before_take(const struct store_load *load, struct writer_load held,
                          struct batch *batch)
{
    if (held.uncommitted_bytes / 2 > MAX(held.cap / 32, SMALL_COMMIT) ||
        held.open_segment_bytes > MAX(held.cap / 4, SMALL_SEGMENTS))
        drop_samples(batch, reason_of(load));
    else if (held.open_segments > SHEDDING_MAX_SEGMENTS) /* it is the names that are behind */
        drop_samples(batch, LOSS_STORE_BEHIND);
}
