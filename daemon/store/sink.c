#include "store/sink.h"

#include "base/clock.h"
#include "store/naming.h"
#include "store/shedding.h"
#include "store/trim.h"

enum { MAX_GAPS = 1024, RECORDING_BYTES = 4096 };

static void add_recording(struct sink *sink, const struct recording_info *info)
{
    struct writer *writer = sink->writer;
    size_t bytes = RECORDING_BYTES + strlen(info->target);
    vec_each(label, &info->labels)
        bytes += strlen(label->key) + strlen(label->value);
    writer_run(
        writer,
        "INSERT INTO recording (name, kind, state, target, owner_uid, started_ns, updated_ns,"
        " call_graph, stack_bytes, tracking, interval_ns, is_confined, bytes, request, capture)"
        " VALUES (?, ?, 'running', ?, ?, ?5, ?5, ?, ?, ?, ?, ?, ?, ?, ?)",
        DB_VALUES(db_text(info->name), db_text(info->kind), db_text(info->target),
                  db_integer(info->owner_uid), db_integer(info->started_ns),
                  db_text(info->call_graph), db_optional(info->stack_bytes, 0),
                  db_text(info->tracking), db_integer(info->interval_ns),
                  db_integer(info->is_confined), db_integer((int64_t)bytes),
                  db_blob(info->request, info->request_size), db_text(info->capture)));
    sink->recording_id = sqlite3_last_insert_rowid(writer->db);
    vec_each(label, &info->labels)
        writer_run(
            writer,
            "UPDATE recording SET labels = json_patch(labels, json_object(?2, ?3)) WHERE id = ?1",
            DB_VALUES(db_integer(sink->recording_id), db_text(label->key), db_text(label->value)));
}

static void resume_recording(struct sink *sink, const struct recording_info *info)
{
    struct db_values values =
        DB_VALUES(db_integer(sink->recording_id = info->resumed_id), db_text(info->tracking),
                  db_text(info->capture), db_optional(info->stack_bytes, 0));
    sink->paused_ns =
        writer_get(sink->writer, "SELECT updated_ns FROM recording WHERE id = ?", values);
    sink->follows_crash = writer_get(
        sink->writer, "SELECT end_reason IS '" SCHEMA_DAEMON_DIED "' FROM recording WHERE id = ?",
        values);
    trim_close_lives(sink->writer, sink->recording_id, sink->paused_ns);
    writer_run(sink->writer,
               "UPDATE recording SET state = 'running', end_reason = NULL, tracking = ?2, notices "
               "= '[]', capture = ?3, stack_bytes = ?4 WHERE id = ?1",
               values);
}

/* After a reboot the same request can come to another event, which is a channel of its own. */
static void find_channel(struct sink *sink, const struct channel_info *channel)
{
    AUTO_FREE char *scale = channel->scale > 0 ? mem_printf("%.17g", channel->scale) : NULL;
    struct db_values values = DB_VALUES(
        db_integer(sink->recording_id), db_text(channel->event), db_text(channel->unit),
        db_optional((int64_t)channel->frequency, 0), db_optional((int64_t)channel->period, 0),
        db_text(scale), db_text(scale ? channel->scaled_unit : NULL),
        db_optional(channel->is_unsupported, false));
    struct writer *writer = sink->writer;
    int64_t id =
        sink->paused_ns
            ? writer_get(writer, "SELECT id FROM channel WHERE recording_id = ? AND event = ?",
                         values)
            : 0;
    if (!id) {
        writer_run(writer, "INSERT INTO channel VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?, ?)", values);
        id = sqlite3_last_insert_rowid(writer->db);
    }
    vec_add(&sink->channels, {id, writer_get(writer, "SELECT period FROM channel WHERE id = ?",
                                             DB_VALUES(db_integer(id)))});
}

struct sink *sink_new(struct writer *writer, const struct recording_info *info)
{
    struct sink *sink = NEW(struct sink);
    *sink = (struct sink){.writer = writer,
                          .containers.reads_no_files = info->is_confined,
                          .owner_uid = info->owner_uid,
                          .is_confined = info->is_confined,
                          .is_persistent = info->request,
                          .stored_until = info->started_ns};
    (info->resumed_id ? resume_recording : add_recording)(sink, info);
    vec_each(channel, &info->channels)
        find_channel(sink, channel);
    vec_each(notice, &info->notices)
        writer_add_notice(writer, sink->recording_id, *notice);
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
    vec_free(&sink->gaps);
    losses_release(&sink->tally.losses);
    free(sink->unnamed_path);
    container_names_release(&sink->containers);
    free(sink);
}

static struct segment *open_segment(struct sink *sink, int64_t now)
{
    /* Where new code keeps coming, names are always awaited, and a segment must still end to
     * expire. */
    bool is_due = sink->segments.len && sink->segments.len < SHEDDING_MAX_SEGMENTS &&
                  segment_is_stale(*vec_last(&sink->segments), now);
    if (!sink->segments.len || is_due || segment_is_full(*vec_last(&sink->segments)))
        vec_add(&sink->segments, segment_new(sink->writer, sink->recording_id));
    return *vec_last(&sink->segments);
}

/* For the mappings of a process. The segment's row must say which processes may refer to it. */
static struct segment *segment_for_process(struct sink *sink, int64_t process_id, int64_t now)
{
    struct segment *segment = open_segment(sink, now);
    sink->writer->last_process_id = MAX(sink->writer->last_process_id, process_id);
    segment->changed = true;
    return segment;
}

static void add_gap(struct sink *sink, struct gap_row gap)
{
    struct gap_row *last = sink->gaps.len ? vec_last(&sink->gaps) : NULL;
    if (last && last->reason == gap.reason && last->end_ns == gap.start_ns)
        last->end_ns = gap.end_ns;
    else if (sink->gaps.len < MAX_GAPS)
        vec_add(&sink->gaps, gap);
    else
        losses_add(&sink->tally.losses, LOSS_METADATA, 1, gap.end_ns);
}

static void note_times(struct sink *sink, struct batch *batch)
{
    static const char not_stored[] = "not-stored";
    if (batch->started_ns && sink->paused_ns)
        add_gap(sink, (struct gap_row){"paused", sink->paused_ns, batch->started_ns,
                                       sink->follows_crash ? "daemon-died" : NULL});
    else if (batch->started_ns)
        sink->tally.started_ns = batch->started_ns;
    int64_t until = batch->is_shed ? MAX(batch->complete_ns, sink->stored_until) : batch->closed_ns;
    if (batch->is_continued && !batch->is_shed)
        until = sink->stored_until;
    if (batch->is_shed && until > sink->stored_until)
        add_gap(sink, (struct gap_row){not_stored, sink->stored_until, until});
    if (batch->gap.reason)
        add_gap(sink, batch->gap);
    if (!sink->batches.len)
        sink->pending_since = sink->stored_until;
    sink->stored_until = until;
}

void sink_take(struct sink *sink, struct batch *batch)
{
    int64_t now = clock_monotonic();
    note_times(sink, batch);
    vec_each(row, &batch->mappings)
        row->module_id =
            segment_add_module(segment_for_process(sink, row->process_id, now), row->module);
    vec_each(row, &batch->inheritances)
        mapping_sets_add(segment_for_process(sink, row->process_id, now), row);
    vec_each(sample, &batch->samples)
        sample->stack_id =
            segment_add_stack(open_segment(sink, now), batch->frames.at + sample->first_frame,
                              sample->frame_count, sample->cut, sample->time_ns);
    vec_each(segment, &sink->segments) {
        naming_ask(*segment);
        naming_retry(*segment, false);
    }
    batch_drop_code(batch);

    sink->tally.taken += batch->taken;
    losses_add_all(&sink->tally.losses, &batch->losses);
    /* Shown at once, since what cannot be stored may be the very reason. */
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        sink->writer->losses[loss] += batch->losses.totals[loss];
    if (sink->totals)
        sink->totals->lost += losses_count_samples(&batch->losses);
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
    return sink->batches.len || sink->gaps.len || !batch_is_empty(&sink->tally) ||
           sink_is_ready_to_end(sink);
}

bool sink_awaits_names(const struct sink *sink)
{
    vec_each(segment, &sink->segments)
        if ((*segment)->awaited)
            return true;
    return false;
}

static const char *unnamed_path(const struct segment *segment)
{
    uint32_t module = segment->failed_module;
    vec_each(code, &segment->unmapped)
        if (code->frame && code->at.module->kind == MODULE_FILE)
            module = code->module;
    return module ? segment->modules.at[module - 1].path : NULL;
}

const char *sink_unnamed_path(const struct sink *sink)
{
    const char *path = sink->unnamed_path;
    vec_each(segment, &sink->segments)
        path = path ?: unnamed_path(*segment);
    return path;
}

struct sink_pending sink_count_pending(const struct sink *sink)
{
    struct sink_pending pending = {.lost = (int64_t)losses_count_samples(&sink->tally.losses)};
    vec_each(batch, &sink->batches) {
        vec_each(sample, &(*batch)->samples) {
            pending.samples += !sample->is_detail;
            pending.truncated += !sample->is_detail && sample->cut != CUT_NONE;
        }
    }
    return pending;
}

void sink_committed(struct sink *sink)
{
    if (sink->totals) {
        struct sink_pending done = sink_count_pending(sink);
        sink->totals->samples += done.samples;
        sink->totals->truncated += done.truncated;
    }
    free_batches(sink);
    losses_release(&sink->tally.losses);
    sink->tally = (struct batch){0};
    sink->gaps.len = 0;

    size_t kept = 0;
    int64_t now = clock_monotonic();
    vec_each(segment, &sink->segments) {
        segment_committed(*segment);
        if (!(*segment)->awaited &&
            (segment_is_stale(*segment, now) || segment != vec_last(&sink->segments))) {
            sink->unnamed_path = sink->unnamed_path ?: mem_strdup(unnamed_path(*segment));
            segment_free(*segment);
        } else {
            sink->segments.at[kept++] = *segment;
        }
    }
    sink->segments.len = kept;
}
