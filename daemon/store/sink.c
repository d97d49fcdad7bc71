#include "store/sink.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/naming.h"

enum { MAX_SEGMENTS = 4 };

void sink_write_notice(struct writer *writer, int64_t recording_id, const char *text)
{
    writer_run(writer,
               "UPDATE recording SET notices = json_insert(notices, '$[#]', ?2) WHERE id = ?1",
               DB_VALUES(db_integer(recording_id), db_text(text)));
}

struct sink *sink_new(struct writer *writer, const struct recording_facts *facts)
{
    struct sink *sink = NEW(struct sink);
    sink->writer = writer;
    writer_run(
        writer,
        "INSERT INTO recording (name, kind, state, target, owner_uid, started_ns, updated_ns,"
        " call_graph, stack_bytes, tracking) VALUES (?, ?, 'running', ?, ?, ?5, ?5, ?, ?, ?)",
        DB_VALUES(db_text(facts->name), db_text(facts->kind), db_text(facts->target),
                  db_integer(facts->owner_uid), db_integer(facts->started_ns),
                  db_text(facts->call_graph), db_optional(facts->stack_bytes, 0),
                  db_text(facts->tracking)));
    sink->recording_id = sqlite3_last_insert_rowid(writer->db);
    struct db_value id = db_integer(sink->recording_id);
    vec_each(channel, &facts->channels) {
        writer_run(writer, "INSERT INTO channel VALUES (NULL, ?, ?, ?, ?, ?)",
                   DB_VALUES(id, db_text(channel->event), db_text(channel->unit),
                             db_optional((int64_t)channel->frequency, 0),
                             db_optional((int64_t)channel->period, 0)));
        vec_add(&sink->channels, {sqlite3_last_insert_rowid(writer->db), channel->period});
    }
    vec_each(label, &facts->labels)
        writer_run(
            writer,
            "UPDATE recording SET labels = json_patch(labels, json_object(?2, ?3)) WHERE id = ?1",
            DB_VALUES(id, db_text(label->key), db_text(label->value)));
    vec_each(notice, &facts->notices)
        sink_write_notice(writer, sink->recording_id, *notice);
    return sink;
}

static void free_batches(struct sink *sink)
{
    vec_each(batch, &sink->batches)
        batch_free(*batch);
    vec_free(&sink->batches);
    sink->bytes = 0;
}

void sink_free(struct sink *sink)
{
    free_batches(sink);
    while (sink->segments.len)
        segment_free(sink->segments.at[--sink->segments.len]);
    vec_free(&sink->segments);
    vec_free(&sink->channels);
    free(sink);
}

static struct segment *open_segment(struct sink *sink)
{
    if (!sink->segments.len || segment_is_full(*vec_last(&sink->segments)))
        vec_add(&sink->segments, segment_new(sink->writer, sink->recording_id));
    return *vec_last(&sink->segments);
}

void sink_take(struct sink *sink, struct batch *batch)
{
    if (sink->segments.len > MAX_SEGMENTS) { /* names are far behind */
        batch->losses[LOSS_STORE_BEHIND] += batch->samples.len;
        batch->samples.len = 0;
    }
    vec_each(mapping, &batch->mappings)
        mapping->module_id = segment_add_module(open_segment(sink), mapping->module);
    vec_each(sample, &batch->samples)
        sample->stack_id =
            segment_add_stack(open_segment(sink), batch->frames.at + sample->first_frame,
                              sample->frame_count, sample->cut, sample->time_ns);
    vec_each(segment, &sink->segments) {
        naming_ask(*segment);
        naming_retry(*segment, false);
    }
    batch_drop_code(batch);

    sink->tally.started_ns = batch->started_ns ?: sink->tally.started_ns;
    sink->tally.taken += batch->taken;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        sink->tally.losses[loss] += batch->losses[loss];
    if (!batch->samples.len && !batch_metadata_rows(batch)) {
        batch_free(batch);
        return;
    }
    vec_add(&sink->batches, batch);
    sink->bytes += batch_bytes(batch);
}

void sink_close(struct sink *sink)
{
    vec_each(segment, &sink->segments)
        naming_retry(*segment, true);
}

bool sink_has_changes(const struct sink *sink)
{
    vec_each(segment, &sink->segments)
        if ((*segment)->changed)
            return true;
    return sink->batches.len || !batch_is_empty(&sink->tally) || sink_is_ready_to_end(sink);
}

bool sink_awaits_names(const struct sink *sink)
{
    vec_each(segment, &sink->segments)
        if ((*segment)->awaited)
            return true;
    return false;
}

static void write_process(struct sink *sink, const struct process_row *row)
{
    AUTO_FREE char *comm = text_clean(row->comm), *exe = text_clean(row->exe);
    AUTO_FREE char *args = text_clean(row->args), *cgroup = text_clean(row->cgroup);
    writer_run(sink->writer,
               "REPLACE INTO process VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_VALUES(db_integer(row->id), db_integer(sink->recording_id),
                         db_integer((int32_t)row->pid), db_optional(row->parent_id, 0),
                         db_optional(row->previous_id, 0), db_text(row->origin), db_text(comm),
                         db_text(exe), db_text(args), db_optional(row->uid, UNKNOWN),
                         db_text(cgroup), db_optional(row->started_ns, 0),
                         db_optional(row->ended_ns, 0), db_optional(row->exit_code, UNKNOWN)));
}

static void write_metadata(struct sink *sink, const struct batch *batch)
{
    struct writer *writer = sink->writer;
    vec_each(row, &batch->processes)
        write_process(sink, row);
    vec_each(row, &batch->threads) {
        AUTO_FREE char *comm = text_clean(row->comm);
        writer_run(writer, "REPLACE INTO thread VALUES (?, ?, ?, ?, ?, ?)",
                   DB_VALUES(db_integer(row->id), db_integer(row->process_id),
                             db_integer((int32_t)row->tid), db_text(comm),
                             db_optional(row->started_ns, 0), db_optional(row->ended_ns, 0)));
    }
    vec_each(row, &batch->tasks) {
        AUTO_FREE char *comm = text_clean(row->comm);
        writer_run(writer, "REPLACE INTO task VALUES (?, ?, ?, ?, ?, ?)",
                   DB_VALUES(db_integer(row->id), db_integer(row->process_id),
                             db_integer(row->thread_id), db_integer((int32_t)row->pid),
                             db_integer((int32_t)row->tid), db_text(comm)));
    }
    vec_each(row, &batch->mappings)
        writer_run(writer, "REPLACE INTO mapping VALUES (?, ?, ?, ?, ?, ?)",
                   DB_VALUES(db_integer(row->process_id), db_integer((int64_t)row->start),
                             db_integer(row->mapped_ns), db_integer((int64_t)row->size),
                             db_integer((int64_t)row->offset), db_integer(row->module_id)));
}

static void write_count(struct sink *sink, const struct count_row *row)
{
    bool has_run = row->running_ns || row->value;
    writer_run(sink->writer,
               "INSERT INTO increment VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
               " value = coalesce(value + excluded.value, value, excluded.value),"
               " enabled_ns = enabled_ns + excluded.enabled_ns, running_ns = running_ns + "
               "excluded.running_ns",
               DB_VALUES(db_integer(sink->channels.at[row->channel].id), db_integer(row->time_ns),
                         db_integer(row->cpu), db_integer(row->task_id),
                         has_run ? db_integer(row->value) : db_text(NULL),
                         db_integer(row->enabled_ns), db_integer(row->running_ns)));
}

static int compare_samples(const void *a, const void *b)
{
    const struct sample_row *first = a, *second = b;
    return COMPARE(first->channel, second->channel) ?: COMPARE(first->time_ns, second->time_ns);
}

static void write_sample(struct sink *sink, const struct sample_row *sample)
{
    const struct sink_channel *channel = &sink->channels.at[sample->channel];
    struct db_value weight =
        db_optional((int64_t)sample->weight, channel->period ? (int64_t)channel->period : -1);
    /* A coarse clock, or one that was set back, can repeat a key. The next nanosecond serves. */
    for (int64_t time = sample->time_ns; !sink->writer->error.code; time++)
        if (writer_run(sink->writer, "INSERT OR IGNORE INTO sample VALUES (?, ?, ?, ?, ?, ?)",
                       DB_VALUES(db_integer(channel->id), db_integer(time), db_integer(sample->cpu),
                                 db_integer(sample->task_id), db_integer(sample->stack_id),
                                 weight)))
            return;
}

struct increments {
    int64_t samples, lost, truncated;
};

static struct increments count_pending(const struct sink *sink)
{
    struct increments pending = {0};
    vec_each(batch, &sink->batches) {
        pending.samples += (int64_t)(*batch)->samples.len;
        vec_each(sample, &(*batch)->samples)
            pending.truncated += sample->cut != CUT_NONE;
    }
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        pending.lost += loss_is_of_samples(loss) ? (int64_t)sink->tally.losses[loss] : 0;
    return pending;
}

static void write_totals(struct sink *sink)
{
    struct db_value id = db_integer(sink->recording_id),
                    now = db_integer(sink->stopped_ns ?: clock_unix());
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        if (sink->tally.losses[loss])
            writer_run(sink->writer,
                       "INSERT INTO loss VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = "
                       "count + excluded.count",
                       DB_VALUES(id, now, db_text(loss_reason(loss)), db_text(loss_unit(loss)),
                                 db_integer((int64_t)sink->tally.losses[loss])));
    struct increments pending = count_pending(sink);
    writer_run(sink->writer,
               "UPDATE recording SET updated_ns = ?2, taken = taken + ?, samples = samples + ?, "
               "lost = lost + ?,"
               " truncated = truncated + ?, started_ns = coalesce(?, started_ns) WHERE id = ?1",
               DB_VALUES(id, now, db_integer((int64_t)sink->tally.taken),
                         db_integer(pending.samples), db_integer(pending.lost),
                         db_integer(pending.truncated), db_optional(sink->tally.started_ns, 0)));
    if (sink_is_ready_to_end(sink))
        writer_run(
            sink->writer,
            "UPDATE recording SET state = 'stopped', stopped_ns = ?2, end_reason = ? WHERE id = ?1",
            DB_VALUES(id, now, db_text(sink->end_reason)));
}

void sink_write(struct sink *sink)
{
    vec_each(segment, &sink->segments)
        segment_write(*segment);
    vec_each(batch, &sink->batches) {
        write_metadata(sink, *batch);
        vec_each(row, &(*batch)->counts)
            write_count(sink, row);
        /* In key order, pages fill up instead of splitting in half. */
        vec_sort(&(*batch)->samples, compare_samples);
        vec_each(sample, &(*batch)->samples)
            write_sample(sink, sample);
    }
    write_totals(sink);
}

void sink_committed(struct sink *sink)
{
    if (sink->totals) {
        struct increments done = count_pending(sink);
        sink->totals->samples += done.samples;
        sink->totals->lost += done.lost;
        sink->totals->truncated += done.truncated;
    }
    free_batches(sink);
    sink->tally = (struct batch){0};

    size_t kept = 0;
    int64_t now = clock_monotonic();
    vec_each(segment, &sink->segments) {
        segment_committed(*segment);
        if (!(*segment)->awaited &&
            (segment_is_stale(*segment, now) || segment != vec_last(&sink->segments)))
            segment_free(*segment);
        else
            sink->segments.at[kept++] = *segment;
    }
    sink->segments.len = kept;
}
