/* The SQL that turns a sink's pending rows into the tables' own. */
#include "base/clock.h"
#include "format/sample_cursor.h"
#include "store/bulk.h"
#include "store/history.h"
#include "store/revision.h"
#include "store/sink.h"
#include "store/trim.h"

static void write_processes(struct sink *sink, const struct batch *batch)
{
    AUTO_BULK bulk = {sink->writer, "process"};
    vec_each(row, &batch->processes)
        bulk_add(
            &bulk,
            DB_VALUES(db_integer(row->id), db_integer(sink->recording_id),
                      db_integer((int32_t)row->pid), db_optional(row->parent_id, 0),
                      db_optional(row->previous_id, 0), db_text(row->origin),
                      bulk_name(&bulk, row->comm), bulk_path(&bulk, row->exe),
                      bulk_name(&bulk, row->args), db_optional(row->uid, UNKNOWN),
                      bulk_name(&bulk, row->cgroup), db_optional(row->started_ns, 0),
                      db_optional(row->ended_ns, 0), db_optional(row->exit_code, UNKNOWN),
                      db_optional(row->used_ns, 0), bulk_name(&bulk, row->script),
                      db_text(container_names_find(&sink->containers, row->cgroup, row->id, 0))));
}

static void write_metadata(struct sink *sink, const struct batch *batch)
{
    struct writer *writer = sink->writer;
    /* Ends may have been among the rows that were shed. */
    if (batch->renews_all)
        trim_close_lives(writer, sink->recording_id, sink->stored_until);
    write_processes(sink, batch);
    AUTO_BULK threads = {writer, "thread"}, tasks = {writer, "task"},
              mappings = {writer, "mapping"}, inheritances = {writer, "inheritance"};
    vec_each(row, &batch->threads)
        bulk_add(&threads, DB_VALUES(db_integer(row->id), db_integer(row->process_id),
                                     db_integer((int32_t)row->tid), bulk_name(&threads, row->comm),
                                     db_optional(row->started_ns, 0), db_optional(row->ended_ns, 0),
                                     db_optional(row->used_ns, 0)));
    vec_each(row, &batch->tasks)
        bulk_add(&tasks, DB_VALUES(db_integer(row->id), db_integer(row->process_id),
                                   db_integer(row->thread_id), db_integer((int32_t)row->pid),
                                   db_integer((int32_t)row->tid), bulk_name(&tasks, row->comm),
                                   db_optional(row->used_ns, 0), bulk_name(&tasks, row->cgroup),
                                   db_text(container_names_find(&sink->containers, row->cgroup, 0,
                                                                row->id))));
    vec_each(row, &batch->inheritances)
        bulk_add(&inheritances, DB_VALUES(db_integer(row->process_id), db_integer(row->set_id),
                                          db_integer(row->version)));
    vec_each(row, &batch->mappings)
        bulk_add(&mappings,
                 DB_VALUES(db_integer(row->process_id), db_integer((int64_t)row->start),
                           db_integer(row->mapped_ns), db_integer((int64_t)row->size),
                           db_integer((int64_t)row->offset), db_integer(row->module_id)));
}

static void write_count(struct sink *sink, const struct count_row *row)
{
    bool has_run = row->running_ns || row->value;
    /* If its task's row was shed, the count stays in the total only. */
    writer_add(
        sink->writer,
        "INSERT INTO increment VALUES (?, ?, ?, coalesce((SELECT id FROM task WHERE id = ?), 0),"
        " ?, ?, ?) ON CONFLICT DO UPDATE SET"
        " value = coalesce(value + excluded.value, value, excluded.value),"
        " enabled_ns = enabled_ns + excluded.enabled_ns, running_ns = running_ns + "
        "excluded.running_ns",
        DB_VALUES(db_integer(sink->channels.at[row->channel].id), db_integer(row->time_ns),
                  db_integer(row->cpu), db_integer(row->task_id),
                  has_run ? db_integer(row->value) : db_text(NULL), db_integer(row->enabled_ns),
                  db_integer(row->running_ns)));
}

static int compare_samples(const void *a, const void *b)
{
    const struct sample_row *first = a, *second = b;
    return COMPARE(first->channel, second->channel) ?: COMPARE(first->time_ns, second->time_ns);
}

static void write_samples(struct sink *sink, struct batch *batch)
{
    /* In key order, pages fill up instead of splitting in half. */
    vec_sort(&batch->samples, compare_samples);
    /* A coarse clock, or one that was set back, can repeat a key. */
    AUTO_BULK bulk = {sink->writer, "sample", .time_column = SAMPLE_TIME_COLUMN};
    vec_each(sample, &batch->samples) {
        const struct sink_channel *channel = &sink->channels.at[sample->channel];
        bulk_add(&bulk, SAMPLE_ROW_VALUES(channel->id, channel->period, *sample));
    }
}

static void write_channel_total(struct sink *sink, size_t channel)
{
    uint64_t total = 0;
    vec_each(batch, &sink->batches) {
        vec_each(sample, &(*batch)->samples)
            total += sample->channel == channel ? sample->weight : 0;
        vec_each(row, &(*batch)->counts)
            total += row->channel == channel ? row->value : 0;
    }
    if (total)
        writer_run(
            sink->writer, "UPDATE channel SET total = total + ? WHERE id = ?",
            DB_VALUES(db_integer((int64_t)total), db_integer(sink->channels.at[channel].id)));
}

static int64_t oldest_change(const struct sink *sink)
{
    int64_t oldest = INT64_MAX;
    vec_each(segment, &sink->segments)
        oldest = MIN(oldest, segment_oldest_change(*segment));
    vec_each(gap, &sink->gaps)
        oldest = MIN(oldest, MAX(gap->start_ns, gap->end_ns));
    vec_each(row, &sink->tally.losses.rows)
        oldest = MIN(oldest, row->time_ns);
    vec_each(batch, &sink->batches) {
        vec_each(sample, &(*batch)->samples)
            oldest = MIN(oldest, sample->time_ns);
        vec_each(row, &(*batch)->counts)
            oldest = MIN(oldest, row->time_ns);
    }
    return oldest;
}

static void write_totals(struct sink *sink, uint64_t bytes)
{
    struct db_value id = db_integer(sink->recording_id),
                    now = db_integer(sink->stopped_ns ?: clock_unix());
    vec_each(row, &sink->tally.losses.rows)
        writer_add_loss(sink->writer, sink->recording_id, *row);
    vec_each(gap, &sink->gaps)
        writer_run(sink->writer, "REPLACE INTO gap VALUES (?, ?, ?, ?, ?)",
                   DB_VALUES(id, db_integer(gap->start_ns), db_text(gap->reason),
                             db_integer(gap->end_ns), db_text(gap->cause)));
    int64_t oldest_ns = oldest_change(sink);
    revision_note_commit(sink->writer, id.integer, oldest_ns, now.integer);
    history_note_revised(sink->writer, id.integer, oldest_ns);
    struct sink_pending pending = sink_count_pending(sink);
    writer_run(sink->writer,
               "UPDATE recording SET updated_ns = ?2, taken = taken + ?, samples = samples + ?,"
               " lost = lost + ?, truncated = truncated + ?, started_ns = coalesce(?, started_ns),"
               " bytes = bytes + ? WHERE id = ?1",
               DB_VALUES(id, now, db_integer((int64_t)sink->tally.taken),
                         db_integer(pending.samples), db_integer(pending.lost),
                         db_integer(pending.truncated), db_optional(sink->tally.started_ns, 0),
                         db_integer((int64_t)bytes)));
    if (sink_is_ready_to_end(sink))
        writer_run(sink->writer,
                   "UPDATE recording SET state = ?, stopped_ns = ?, end_reason = ? WHERE id = ?",
                   DB_VALUES(db_text(sink->is_persistent ? "paused" : "stopped"),
                             sink->is_persistent ? db_text(NULL) : now, db_text(sink->end_reason),
                             id));
}

static void tell_of_missing_names(struct sink *sink)
{
    const char *path = sink_unnamed_path(sink);
    if (!path)
        return;
    AUTO_FREE char *text = mem_printf(
        "names could not be read from %s while recording; 'pmcctl resolve' tries again", path);
    writer_add_notice(sink->writer, sink->recording_id, text);
}

void sink_write(struct sink *sink)
{
    uint64_t before = sink->writer->bytes;
    container_names_retry(&sink->containers, sink->writer, sink->recording_id,
                          sink_is_ready_to_end(sink));
    vec_each(segment, &sink->segments)
        segment_write(*segment);
    vec_each(batch, &sink->batches) {
        write_metadata(sink, *batch);
        vec_each(row, &(*batch)->counts)
            write_count(sink, row);
        write_samples(sink, *batch);
        vec_each(burst, &(*batch)->bursts)
            writer_add(sink->writer, "REPLACE INTO burst VALUES (?, ?, ?, ?, ?)",
                       DB_VALUES(db_integer(sink->recording_id), db_integer(burst->start_ns),
                                 db_integer(burst->end_ns), db_integer((int64_t)burst->frequency),
                                 db_text(burst->cause)));
    }
    for (size_t channel = 0; channel < sink->channels.len; channel++)
        write_channel_total(sink, channel);
    write_totals(sink, sink->writer->bytes - before);
    if (sink_is_ready_to_end(sink))
        tell_of_missing_names(sink);
}
