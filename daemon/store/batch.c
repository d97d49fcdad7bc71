#include "store/batch.h"

static void process_row_release(struct process_row *row)
{
    free(TAKE(row->exe));
    free(TAKE(row->args));
    free(TAKE(row->script));
    free(TAKE(row->cgroup));
}

void batch_drop_code(struct batch *batch)
{
    map_each(slot, &batch->modules)
        module_unref(slot->pointer);
    map_free(&batch->modules);
    vec_free(&batch->frames);
    vec_each(row, &batch->inheritances)
        snapshot_unref(TAKE(row->snapshot));
}

void batch_free_rows(struct batch *batch)
{
    batch_drop_code(batch);
    vec_each(row, &batch->processes)
        process_row_release(row);
    vec_free(&batch->processes);
    vec_free(&batch->threads);
    vec_each(row, &batch->tasks)
        free(row->cgroup);
    vec_free(&batch->tasks);
    vec_free(&batch->inheritances);
    vec_free(&batch->mappings);
    vec_free(&batch->samples);
    vec_free(&batch->counts);
    vec_free(&batch->bursts);
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    batch_free_rows(batch);
    losses_release(&batch->losses);
    free(batch);
}

void batch_hold(struct batch *batch, struct module *module)
{
    if (!map_get(&batch->modules, module->serial, 0))
        map_put_pointer(&batch->modules, module->serial, 0, module_ref(module));
}

void batch_add_process(struct batch *batch, const struct process_row *row)
{
    struct process_row copy = *row;
    copy.exe = mem_strdup(row->exe);
    copy.args = mem_strdup(row->args);
    copy.script = mem_strdup(row->script);
    copy.cgroup = mem_strdup(row->cgroup);
    vec_add(&batch->processes, copy);
}

void batch_add_sample(struct batch *batch, struct sample_row row, const struct code_address *frames,
                      size_t count)
{
    row.first_frame = batch->frames.len;
    row.frame_count = count;
    vec_add(&batch->samples, row);
    vec_reserve(&batch->frames, batch->frames.len + count);
    for (size_t i = 0; i < count; i++) {
        if (!i || frames[i].module != frames[i - 1].module)
            batch_hold(batch, frames[i].module);
        batch->frames.at[batch->frames.len++] = frames[i];
    }
}

void batch_split(struct batch *batch, size_t most_frames, batch_list *parts)
{
    vec_add(parts, batch);
    size_t kept = 0;
    for (size_t frames = 0; kept < batch->samples.len && frames < most_frames; kept++)
        frames += batch->samples.at[kept].frame_count;
    for (size_t i = kept; i < batch->samples.len; i++) {
        struct batch *last = *vec_last(parts);
        if (last == batch || last->frames.len >= most_frames) {
            struct batch *next = NEW(struct batch);
            next->closed_ns = batch->closed_ns;
            next->complete_ns = batch->complete_ns;
            last->is_continued = true;
            vec_add(parts, next);
        }
        const struct sample_row *row = &batch->samples.at[i];
        batch_add_sample(*vec_last(parts), *row, batch->frames.at + row->first_frame,
                         row->frame_count);
    }
    batch->samples.len = kept;
}

size_t batch_metadata_rows(const struct batch *batch)
{
    return batch->processes.len + batch->threads.len + batch->tasks.len + batch->mappings.len +
           batch->inheritances.len + batch->counts.len;
}

/* A parent that maps something between forks gives each child a snapshot of its own. */
static size_t snapshot_bytes(const struct batch *batch)
{
    AUTO_MAP seen = {0};
    size_t bytes = 0;
    vec_each(row, &batch->inheritances) {
        if (!row->snapshot || map_get(&seen, row->snapshot->serial, 0))
            continue;
        map_put(&seen, row->snapshot->serial, 0, 1);
        bytes += row->snapshot->len * sizeof(*row->snapshot->at);
    }
    return bytes;
}

size_t batch_bytes(const struct batch *batch)
{
    enum { TYPICAL_METADATA_ROW = 160 };
    return sizeof(*batch) + batch_metadata_rows(batch) * TYPICAL_METADATA_ROW +
           batch->samples.len * sizeof(*batch->samples.at) +
           batch->frames.len * sizeof(*batch->frames.at) + snapshot_bytes(batch);
}

bool batch_is_empty(const struct batch *batch)
{
    return !batch->losses.rows.len && !batch->taken && !batch->started_ns && !batch->gap.reason &&
           !batch->bursts.len && !batch->samples.len && !batch_metadata_rows(batch);
}
