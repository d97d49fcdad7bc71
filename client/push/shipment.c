#include "push/shipment.h"

#include "base/clock.h"
#include "push/content.h"
#include "query/stacks.h"

/* These bound the memory. */
enum { MOST_BYTES = 7 << 20, MOST_NODES = 120000, MOST_LOCATIONS = 50000 };

/* Each has the time first, and in order. ?1 is the channel or the recording. */
#define WINDOW " = ?1 AND time_ns >= ?2 AND time_ns < ?3 ORDER BY time_ns"
static const char *const statements[TABLES] = {
    [COUNTS] = "SELECT time_ns, cpu, task_id, value, enabled_ns, running_ns FROM increment"
               " WHERE channel_id" WINDOW,
    [LOSSES] = "SELECT time_ns, reason, unit, count FROM loss WHERE recording_id" WINDOW,
    [GAPS] = "SELECT * FROM (SELECT max(start_ns, end_ns) AS time_ns, reason, start_ns, end_ns,"
             " recording_id FROM gap) WHERE recording_id" WINDOW,
};

struct stream {
    struct sample_cursor samples; /* for that table; the others have `row` */
    struct stored_sample sample;
    sqlite3_stmt *row;
    int64_t time_ns; /* INT64_MAX at its end */
    enum table table;
    uint32_t event;
};

struct reading {
    struct shipper *shipper;
    struct shipment *shipment;
    struct selection *selection;
    struct stack_reader *stacks;
    struct content content;
    VEC(struct stream) streams;
};

static void reading_release(struct reading *reading)
{
    vec_each(stream, &reading->streams) {
        sample_cursor_release(&stream->samples);
        sqlite3_finalize(stream->row);
    }
    vec_free(&reading->streams);
    stack_reader_freep(&reading->stacks);
    content_release(&reading->content);
}

static uint16_t day_of(int64_t time_ns)
{
    return (uint16_t)(MAX(time_ns, 0) / DAY);
}

static struct buffer *begin_row(struct shipper *shipper, const struct shipment *shipment,
                                enum table table, int64_t time_ns)
{
    struct buffer *out = &shipper->rows[table];
    buffer_add_value(out, uint16_t, day_of(time_ns));
    rowbinary_add_text(out, shipper->host);
    const int64_t numbers[] = {(int64_t)shipment->key, shipper->version, time_ns};
    buffer_add(out, numbers, sizeof(numbers));
    return out;
}

static void add_integers(struct buffer *out, sqlite3_stmt *row, int first, int count)
{
    for (int column = first; column < first + count; column++)
        buffer_add_value(out, int64_t, sqlite3_column_int64(row, column));
}

static int add_event_and_task(struct reading *reading, const struct stream *stream, int cpu,
                              int64_t task_id, struct buffer *out)
{
    struct selection *selection = reading->selection;
    int index = selection_task(selection, task_id);
    TRY(index);
    const struct selected_task *task = &selection->tasks.at[index];
    const struct selected_process *process = &selection->processes.at[task->process];
    rowbinary_add_text(out, selection_text(selection, stream->event));
    const int32_t numbers[] = {cpu, process->pid, task->tid};
    buffer_add(out, numbers, sizeof(numbers));
    const uint32_t texts[] = {task->comm, process->comm, process->exe, task->cgroup};
    for (size_t i = 0; i < LENGTH(texts); i++)
        rowbinary_add_text(out, selection_text(selection, texts[i]));
    const int64_t ids[] = {process->id, task->thread_id};
    buffer_add(out, ids, sizeof(ids));
    return 0;
}

/* The last columns of a row that has a task. */
static int add_identity(struct reading *reading, int64_t task_id, struct buffer *out)
{
    struct selection *selection = reading->selection;
    int index = selection_task(selection, task_id);
    TRY(index);
    for (enum identity_key key = IDENTITY_SERVICE;
         key < IDENTITY_KEYS && !reading->shipper->inserter.has_old_tables; key++)
        rowbinary_add_text(out,
                           selection_text(selection, selection->tasks.at[index].identity.of[key]));
    return 0;
}

static int add_sample(struct reading *reading, const struct stream *stream, struct buffer *out)
{
    struct entry entry;
    const struct stored_sample *sample = &stream->sample;
    TRY(add_event_and_task(reading, stream, sample->cpu, sample->task_id, out));
    TRY(stack_reader_find(reading->stacks, sample->stack_id, &entry));
    struct content_hashes hashes = content_add(&reading->content, entry.node);
    const uint64_t numbers[] = {sample->weight, hashes.stack, hashes.leaf};
    buffer_add(out, numbers, sizeof(numbers));
    buffer_add_value(out, uint8_t, entry.cut);
    reading->shipment->samples++;
    return add_identity(reading, sample->task_id, out);
}

static int add_row(struct reading *reading, const struct stream *stream)
{
    sqlite3_stmt *row = stream->row;
    struct buffer *out =
        begin_row(reading->shipper, reading->shipment, stream->table, stream->time_ns);
    if (stream->table == SAMPLES)
        return add_sample(reading, stream, out);
    if (stream->table == COUNTS) {
        TRY(add_event_and_task(reading, stream, sqlite3_column_int(row, 1),
                               sqlite3_column_int64(row, 2), out));
        bool is_null = sqlite3_column_type(row, 3) == SQLITE_NULL;
        add_integers(out, row, 2, 1);
        buffer_add_value(out, uint8_t, is_null);
        add_integers(out, row, 3 + is_null, 3 - is_null);
        return add_identity(reading, sqlite3_column_int64(row, 2), out);
    }
    rowbinary_add_text(out, db_column_text(row, 1));
    if (stream->table == LOSSES) {
        rowbinary_add_text(out, db_column_text(row, 2));
        add_integers(out, row, 3, 1);
    } else {
        add_integers(out, row, 2, 2);
        buffer_add_value(out, uint64_t, 0);
    }
    return 0;
}

void shipment_add_expiry(struct shipper *shipper, const struct shipment *shipment)
{
    struct buffer *out = begin_row(shipper, shipment, GAPS, shipment->until_ns);
    rowbinary_add_text(out, "expired");
    const int64_t numbers[] = {shipment->since_ns, shipment->until_ns, (int64_t)shipment->samples};
    buffer_add(out, numbers, sizeof(numbers));
}

static int advance(struct stream *stream, struct error *error)
{
    bool has_samples = stream->table == SAMPLES;
    int found = has_samples ? sample_cursor_next(&stream->samples, &stream->sample)
                            : db_step(stream->row, error);
    stream->time_ns = found <= 0    ? INT64_MAX
                      : has_samples ? stream->sample.time_ns
                                    : sqlite3_column_int64(stream->row, 0);
    return found;
}

static int add_stream(struct reading *reading, struct stream blank, int64_t id, uint64_t period)
{
    const struct query *query = reading->selection->query;
    int64_t since_ns = reading->shipment->since_ns, until_ns = reading->shipment->until_ns;
    vec_add(&reading->streams, blank);
    struct stream *stream = vec_last(&reading->streams);
    stream->samples = (struct sample_cursor){query->db, SAMPLE_TIME, query->error};
    if (stream->table == SAMPLES)
        TRY(sample_cursor_seek(&stream->samples,
                               (struct sample_span){id, period, since_ns, until_ns}));
    else
        TRY(db_prepare(query->db, statements[stream->table],
                       DB_VALUES(db_integer(id), db_integer(since_ns), db_integer(until_ns)),
                       &stream->row, query->error));
    return advance(stream, query->error);
}

static int open_streams(struct reading *reading)
{
    const struct query *query = reading->selection->query;
    const Pmcd__Recording *recording = &reading->selection->recording.message;
    AUTO_STATEMENT *channel = NULL;
    TRY(db_prepare(query->db, "SELECT id, period, event FROM channel WHERE recording_id = ?",
                   DB_VALUES(db_integer(recording->id)), &channel, query->error));
    int found;
    while ((found = db_step(channel, query->error)) > 0)
        TRY(add_stream(
            reading,
            (struct stream){.table = strcmp(recording->kind, "stat") == 0 ? COUNTS : SAMPLES,
                            .event = selection_keep(reading->selection, channel, 2)},
            sqlite3_column_int64(channel, 0), sqlite3_column_int64(channel, 1)));
    TRY(found);
    TRY(add_stream(reading, (struct stream){.table = LOSSES}, recording->id, 0));
    return add_stream(reading, (struct stream){.table = GAPS}, recording->id, 0);
}

static bool is_full(const struct shipper *shipper, const struct profile *profile, uint64_t rows)
{
    size_t bytes = profile->selection.texts.bytes;
    for (enum table table = 0; table < TABLES; table++)
        bytes += shipper->rows[table].len;
    return rows >= shipper->most_rows || bytes >= MOST_BYTES || profile->nodes.len >= MOST_NODES ||
           profile->locations.len >= MOST_LOCATIONS;
}

int shipment_read(struct shipper *shipper, struct shipment *shipment, struct profile *profile)
{
    CLEANUP(reading_release)
    struct reading reading = {shipper, shipment, &profile->selection,
                              .content = {shipper, profile}};
    profile_begin(profile, PROFILE_STACKS | PROFILE_LINES);
    TRY(stack_reader_new(profile, &reading.stacks));
    TRY(open_streams(&reading));
    /* All tables advance together, so that one time says how far they have come. */
    int64_t latest_ns = 0;
    for (uint64_t rows = 0;; rows++) {
        struct stream *next = reading.streams.at;
        vec_each(stream, &reading.streams)
            next = stream->time_ns < next->time_ns ? stream : next;
        if (!next || next->time_ns == INT64_MAX)
            return 0;
        if (rows && next->time_ns > latest_ns &&
            (day_of(next->time_ns) != reading.content.day || is_full(shipper, profile, rows))) {
            shipment->until_ns = next->time_ns;
            return 0;
        }
        reading.content.day = day_of(latest_ns = next->time_ns);
        TRY(add_row(&reading, next));
        TRY(advance(next, profile->selection.query->error));
    }
}
