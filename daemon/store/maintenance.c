/* What the writer does between commits: deletions, retention, and tidying up after a crash. */
#include "base/clock.h"
#include "base/log.h"
#include "store/purge.h"
#include "store/state.h"

enum { SMALLEST_STEP = 16 };
static const int64_t retry_delay = SECOND;

/* Those that an earlier daemon left running. No new one may begin before this has worked. */
void store_mark_interrupted(struct store *store)
{
    writer_begin(&store->writer);
    /* Samples that were waiting for unwind rules. */
    writer_run(
        &store->writer,
        "REPLACE INTO loss SELECT id, updated_ns, 'daemon-died', 'samples', taken - samples - lost"
        " FROM recording WHERE state = 'running' AND taken > samples + lost",
        DB_NO_VALUES);
    writer_run(&store->writer,
               "UPDATE recording SET lost = max(lost, taken - samples), state = iif(request IS "
               "NULL, 'interrupted', 'paused'), "
               "end_reason = '" SCHEMA_DAEMON_DIED "',"
               " stopped_ns = iif(request IS NULL, updated_ns, NULL) WHERE state = 'running'",
               DB_NO_VALUES);
    store->has_interrupted_recordings = writer_commit(&store->writer) < 0;
}

static int try_removing(struct store *store, int64_t recording_id)
{
    if (!recording_id)
        return retention_step(&store->retention);
    writer_begin(&store->writer);
    bool gone = purge_step(&store->writer, recording_id);
    TRY(writer_commit(&store->writer));
    store->has_deletions = true;
    /* It has stopped, and the disk had no room for its last rows. */
    struct sink *unwritten = sink_find(&store->sinks, recording_id);
    if (unwritten) {
        store->load.waiting_bytes -= unwritten->bytes;
        vec_remove(&store->sinks, unwritten);
        sink_free(unwritten);
    }
    if (gone)
        disk_checkpoint(&store->writer);
    return gone;
}

int store_remove_some(struct store *store, int64_t recording_id)
{
    struct writer *writer = &store->writer;
    TRY(disk_check_wal(&store->disk, &writer->error));
    int result = try_removing(store, recording_id);
    /* On a full disk, each step must fit the blocks that the WAL already has. */
    for (; result == -ENOSPC && writer->step_rows >= SMALLEST_STEP && disk_rewind_wal(writer);
         writer->step_rows /= 4)
        result = try_removing(store, recording_id);
    store_check_file(store, result);
    return result;
}

static int maintain(struct store *store)
{
    struct writer *writer = &store->writer;
    bool must_shrink = store->disk.shrink_due && clock_monotonic() >= store->disk.shrink_due;
    if (must_shrink) {
        store->disk.shrink_due = 0;
        disk_checkpoint(writer);
    }
    if (must_shrink || store->disk.is_pinned)
        store_check_file(store, 0);
    TRY(disk_check_wal(&store->disk, &writer->error));
    if (store->has_interrupted_recordings) {
        store_mark_interrupted(store);
        return writer->error.code;
    }
    writer->error.code = 0;
    /* One that retention has emptied, or whose deletion failed or was cut short. */
    int64_t id =
        writer_get(writer, "SELECT id FROM recording WHERE state = 'deleting'", DB_NO_VALUES);
    int failure = writer->error.code;
    if (failure) {
        store_check_file(store, failure);
        return failure;
    }
    store->has_deletions = id;
    return store_remove_some(store, id);
}

int64_t store_next_maintenance(const struct store *store)
{
    int64_t due =
        store->has_deletions || store->has_interrupted_recordings || store->disk.end_old.is_raised
            ? DUE_NOW
            : clock_earlier(store->disk.shrink_due, retention_next_step(&store->retention));
    return due && !store->is_lost ? MAX(due, store->maintenance_retry_at) : 0;
}

int store_maintain(struct store *store)
{
    int result = maintain(store);
    if (result < 0 && !store->maintenance_fails)
        log_line("cannot remove rows (%s); will keep trying", ERROR_TEXT(&store->writer.error));
    store->maintenance_fails = result < 0;
    if (result < 0)
        store->maintenance_retry_at = clock_monotonic() + retry_delay;
    return result;
}
