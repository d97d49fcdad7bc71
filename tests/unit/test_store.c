/* Writes samples as the collector would, and reads them back as users do. */
#include "unit/support.h"

#include <inttypes.h>

#include "base/clock.h"
#include "db/wal_demand.h"
#include "format/open.h"
#include "inspect/protocol.h"
#include "query/query.h"
#include "serve/serve.h"
#include "store/bulk.h"
#include "store/file.h"
#include "store/naming.h"
#include "store/purge.h"
#include "store/sink.h"
#include "store/trim.h"
#include "track/space.h"

enum { PERIOD = 1000 };

static char *directory, *path;
static struct store_file file;
static struct writer writer;
static struct error error;
/* They have no files, so no inspector is asked about them. */
static struct module *modules[2];
static struct channel_facts channel = {"cpu-clock", "nanoseconds", 0, PERIOD};
static const struct recording_facts facts = {
    .kind = "record", .target = "test", .started_ns = 1, .channels = {&channel, 1}};

/* The folded lines of the samples written so far, with their counts. */
static struct intern lines;
static struct map counts;
static int64_t last_time, last_task;

static int set_up(void **state)
{
    (void)state;
    directory = scratch_new();
    path = mem_printf("%s/pmc.db", directory);
    assert_int_equal(store_file_open(&file, &(struct store_place){path}, &error), 0);
    writer = (struct writer){.db = file.db, .next_id = 1};
    modules[0] = module_new(MODULE_FILE, "/bin/app", -1);
    modules[1] = module_new(MODULE_FILE, "/lib/a;b\n.so", -1);
    last_time = last_task = 0;
    random_seed(1);
    return 0;
}

static void forget_expected(void)
{
    intern_free(&lines);
    map_free(&counts);
}

static int tear_down(void **state)
{
    (void)state;
    writer_release(&writer);
    store_file_close(&file);
    for (size_t i = 0; i < LENGTH(modules); i++) {
        assert_int_equal(modules[i]->references, 1);
        module_unref(modules[i]);
    }
    forget_expected();
    free(path);
    scratch_remove(directory);
    return 0;
}

static void expect(const char *line)
{
    uint32_t number = intern_text(&lines, line);
    map_put(&counts, number, 0, map_get(&counts, number, 0) + 1);
}

static struct batch *new_batch(void)
{
    struct batch *batch = NEW(struct batch);
    int64_t id = ++last_task;
    batch->closed_ns = clock_unix();
    batch_add_process(batch, &(struct process_row){.id = id, .origin = "exec", .comm = "app"});
    vec_add(&batch->threads, {.id = id, .process_id = id, .comm = "app"});
    vec_add(&batch->tasks, {.id = id, .process_id = id, .thread_id = id, .comm = "app"});
    vec_add(&batch->mappings, {.process_id = id, .size = 4096, .module = modules[0]});
    batch_hold(batch, modules[0]);
    return batch;
}

static void add_sample(struct batch *batch, const struct code_address *frames, size_t count,
                       enum cut cut)
{
    /* Times repeat, as those of a coarse clock do. */
    last_time += (int64_t)random_below(4) * 10;
    struct sample_row row = {
        .time_ns = 1 + last_time, .task_id = last_task, .weight = PERIOD, .cut = cut};
    batch_add_sample(batch, row, frames, count);
    batch->taken++;
}

/* Few addresses make stacks share prefixes, recurse, and be prefixes of one another. */
static struct batch *random_batch(size_t samples, size_t deepest, uint64_t addresses)
{
    struct batch *batch = new_batch();
    while (samples--) {
        struct code_address frames[STACK_MAX_FRAMES];
        size_t count = 1 + random_below(deepest);
        enum cut cut = random_below(4) ? CUT_NONE : random_below(CUT_KINDS);
        AUTO_BUFFER line = {0};
        buffer_add_text(&line, cut ? "app;[truncated]" : "app");
        for (size_t i = count; i--;) {
            bool in_library = !random_below(5);
            frames[i] = (struct code_address){modules[in_library], random_below(addresses)};
            if (i == 0 && !random_below(8)) {
                frames[i] = (struct code_address){module_kernel(), 0};
                buffer_add_text(&line, ";[kernel]_[k]");
            } else {
                buffer_printf(&line, ";%s+0x%" PRIx64, in_library ? "a:b\\x0a.so" : "app",
                              frames[i].offset);
            }
        }
        add_sample(batch, frames, count, cut);
        expect(line.at);
    }
    return batch;
}

static void assert_expected_lines(struct buffer *text)
{
    AUTO_MAP seen = {0};
    for (char *rest = text->at, *line; (line = strsep(&rest, "\n")) && *line;) {
        char *space = strrchr(line, ' ');
        require(space);
        *space = '\0';
        uint32_t number = intern_text(&lines, line);
        if (strtoull(space + 1, NULL, 10) != map_get(&counts, number, 0))
            fail_msg("%s samples, not %" PRIu64 ", of %s", space + 1, map_get(&counts, number, 0),
                     line);
        assert_false(map_get(&seen, number, 0));
        map_put(&seen, number, 0, 1);
    }
    assert_int_equal(seen.count, counts.count);
}

static int collect_data(void *context, const Pmcd__Reply *reply)
{
    if (reply->kind_case == PMCD__REPLY__KIND_DATA)
        buffer_add(context, reply->data.data, reply->data.len);
    return 0;
}

/* Both ways of reading must give the expected lines for the latest recording. */
static void assert_reads_back(void)
{
    AUTO_DB *db = NULL;
    AUTO_STATEMENT *row = NULL;
    AUTO_BUFFER by_view = {0};
    AUTO_BUFFER by_export = {0};
    assert_int_equal(format_open_reader(path, &db, &error), 0);
    assert_int_equal(
        db_prepare(db,
                   "SELECT s.comm || ';' || k.folded, count(*) FROM samples s JOIN stacks k ON "
                   "k.id = s.stack_id"
                   " WHERE s.recording_id = (SELECT max(id) FROM recordings) GROUP BY 1",
                   DB_NO_VALUES, &row, &error),
        0);
    while (db_step(row, &error) > 0)
        buffer_printf(&by_view, "%s %d\n", db_column_text(row, 0), sqlite3_column_int(row, 1));
    assert_expected_lines(&by_view);

    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.format = "folded";
    assert_int_equal(serve_request(db, WIRE_REQUEST(DUMP, dump, &request),
                                   &(struct query_caller){0},
                                   &(struct reply_sink){collect_data, &by_export}, &error),
                     0);
    assert_expected_lines(&by_export);
}

static int64_t number_from(const char *sql)
{
    AUTO_DB *db = NULL;
    int64_t number = -1;
    if (format_open_reader(path, &db, &error) < 0 ||
        db_get_integer(db, sql, DB_NO_VALUES, &number, &error) < 0)
        fail_msg("%s: %s", sql, ERROR_TEXT(&error));
    return number;
}

static struct sink *begin(void)
{
    forget_expected();
    writer_begin(&writer);
    struct sink *sink = sink_new(&writer, &facts);
    assert_int_equal(writer_commit(&writer), 0);
    return sink;
}

static bool commit(struct sink *sink)
{
    writer_begin(&writer);
    sink_write(sink);
    if (writer_commit(&writer) < 0)
        return false;
    sink_committed(sink);
    return true;
}

static void note_done(void *argument)
{
    *(bool *)argument = true;
}

TEST(stacks_come_back_from_the_writer_thread)
{
    store_file_close(&file);
    /* The second daemon must go on where the first one's ids ended. */
    for (int daemon = 0; daemon < 2; daemon++) {
        struct store *store = NULL;
        struct sink *sink = NULL;
        struct store_totals totals = {0};
        struct mailbox *mailbox = mailbox_new();
        bool done = false;
        forget_expected();
        struct store_place place = {path};
        assert_int_equal(
            store_open(&place, &(struct config){0}, NULL, (struct completion){0}, &store, &error),
            0);
        assert_int_equal(store_row_ids(store).task, last_task);
        assert_int_equal(store_begin(store, &facts, &totals, &sink, &error), 0);
        assert_true(store_submit(sink, random_batch(500, 10, 2)));
        assert_true(store_submit(sink, random_batch(3, STACK_MAX_FRAMES, 2)));
        assert_int_equal(store_delete(store, totals.recording_id, &error), -EBUSY);
        store_finish(sink, last_time, "it was stopped",
                     (struct completion){mailbox, note_done, &done});
        while (!done)
            mailbox_wait(mailbox, 0);
        assert_true(totals.samples == 503 && !totals.lost && !totals.incomplete);
        assert_reads_back();
        assert_int_equal(store_close(store), 0);
        mailbox_free(mailbox);
    }
    assert_int_equal(number_from("SELECT sum(weight) FROM samples"), 1006 * PERIOD);
    assert_int_equal(number_from("SELECT count(*) FROM recordings WHERE state = 'stopped'"), 2);
}

TEST(stacks_come_back_across_segments)
{
    struct sink *sink = begin();
    for (int round = 0; round < 9; round++) {
        sink_take(sink, random_batch(150, 8, 2));
        if (round % 3 == 1)
            (*vec_last(&sink->segments))->opened = INT64_MIN / 2;
        assert_true(commit(sink));
    }
    sink_free(sink);
    assert_int_equal(number_from("SELECT count(*) FROM segment"), 4);
    assert_reads_back();
}

TEST(a_segment_can_fill_up_within_a_batch)
{
    struct sink *sink = begin();
    sink_take(sink, random_batch(50, 8, 2));
    /* Stacks that no sample uses fill it, which keeps the reading short. */
    struct segment *segment = sink->segments.at[0];
    struct code_address frames[STACK_MAX_FRAMES];
    while (!segment_is_stale(segment, 0)) {
        for (size_t i = 0; i < LENGTH(frames); i++)
            frames[i] = (struct code_address){modules[0], random_below(50)};
        segment_add_stack(segment, frames, LENGTH(frames), CUT_NONE, 1);
    }
    sink_take(sink, random_batch(500, 200, 50));
    assert_int_equal(sink->segments.len, 2);
    assert_true(commit(sink));
    assert_int_equal(sink->segments.len, 1);
    sink_free(sink);
    assert_reads_back();
}

/* Each batch closes while the sample of the next one has been taken, and is still in its ring. */
TEST(a_gap_holds_no_sample_that_was_stored)
{
    struct sink *sink = begin();
    for (int64_t round = 1; round <= 4; round++) {
        struct batch *batch = new_batch();
        add_sample(batch, &(struct code_address){modules[0], 1}, 1, CUT_NONE);
        batch->samples.at[0].time_ns = 100 * round;
        batch->closed_ns = 100 * round + 150;
        batch->complete_ns = 100 * round + 90;
        if (round == 2 || round == 3)
            batch_shed(batch, LOSS_STORE_FAILED);
        sink_take(sink, batch);
        assert_true(commit(sink));
    }
    sink_free(sink);
    assert_int_equal(number_from("SELECT sum(time_ns) FROM samples"), 100 + 400);
    assert_int_equal(number_from("SELECT lost FROM recordings"), 2);
    assert_int_equal(number_from("SELECT min(start_ns) FROM gaps WHERE reason = 'not-stored'"),
                     250);
    assert_int_equal(number_from("SELECT max(end_ns) FROM gaps WHERE reason = 'not-stored'"), 390);
}

TEST(samples_that_names_cannot_keep_up_with_leave_a_gap)
{
    struct sink *sink = begin();
    while (sink->segments.len < 5)
        vec_add(&sink->segments, segment_new(&writer, sink->recording_id));
    struct batch *batch = random_batch(7, 8, 2);
    batch->complete_ns = 900;
    sink_take(sink, batch);
    assert_true(commit(sink));
    sink_free(sink);
    assert_int_equal(number_from("SELECT count(*) FROM samples"), 0);
    assert_int_equal(number_from("SELECT count(*) FROM processes"), 1);
    assert_int_equal(number_from("SELECT count FROM losses WHERE reason = 'store-behind'"), 7);
    assert_int_equal(number_from("SELECT end_ns FROM gaps WHERE reason = 'not-stored'"), 900);
}

static int writes_left;

static void count_write(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count, (void)values;
    if (writes_left-- == 0)
        sqlite3_result_error_code(context, SQLITE_FULL);
}

static int count_commit(void *context)
{
    (void)context;
    return writes_left-- == 0;
}

static const char *const tables[] = {
    "revision", "departed",  "recording", "channel",     "process",     "thread",     "task",
    "module",   "mapping",   "segment",   "symbol",      "frame",       "stack",      "sample",
    "loss",     "increment", "gap",       "mapping_set", "set_mapping", "inheritance"};

TEST(each_write_can_fail_without_loss_or_doubling)
{
    struct sink *sink = begin();
    sqlite3_create_function(file.db, "count_write", 0, SQLITE_UTF8, NULL, count_write, NULL, NULL);
    for (size_t i = 0; i < LENGTH(tables); i++) {
        AUTO_FREE char *sql =
            mem_printf("CREATE TEMP TRIGGER t%zu BEFORE %s ON %s BEGIN SELECT count_write(); END",
                       i, i ? "INSERT" : "UPDATE", tables[i]);
        assert_int_equal(db_script(file.db, sql, &error), 0);
    }
    sqlite3_commit_hook(file.db, count_commit, NULL);
    for (int round = 0; round < 2; round++) {
        struct batch *batch = random_batch(20, 6, 3);
        losses_add(&batch->losses, LOSS_RING_FULL, 5, batch->samples.at->time_ns);
        batch->taken += 5;
        sink_take(sink, batch);
        int failures = 0;
        for (writes_left = 0; !commit(sink); writes_left = ++failures) {
            if (failures == 10) /* more arrives meanwhile */
                sink_take(sink, random_batch(5, 6, 3));
            if (failures % 10 == 0)
                assert_int_equal(number_from("SELECT count(*) FROM samples"), 25 * round);
        }
        assert_true(failures > 25);
        assert_false(sink_has_changes(sink));
    }
    sink_free(sink);
    assert_reads_back();
    assert_int_equal(number_from("SELECT samples FROM recordings"), 50);
    assert_int_equal(number_from("SELECT taken FROM recordings"), 60);
    assert_int_equal(number_from("SELECT lost FROM recordings"), 10);
    assert_int_equal(number_from("SELECT sum(count) FROM losses"), 10);
}

/* An answer with `count` functions, of which the innermost is `name`. */
static void add_answer(struct buffer *reply, const char *name, unsigned count)
{
    buffer_add_value(reply, uint64_t, 0x10);
    buffer_add_string(reply, "");
    buffer_add_value(reply, uint8_t, count);
    for (unsigned i = 0; i < count; i++) {
        buffer_add_string(reply, i ? "outer" : name);
        buffer_add_string(reply, "app.c");
        buffer_add_value(reply, uint32_t, 7);
    }
}

static void write_reply(struct buffer *reply, const char *build_id, const char *name,
                        unsigned count)
{
    buffer_truncate(reply, 0);
    buffer_add_string(reply, build_id);
    add_answer(reply, "", 1);
    add_answer(reply, name, count);
}

static bool apply(struct sink *sink, const void *reply, size_t size)
{
    AUTO_FREE void *exact = mem_copy(reply, size);
    return naming_apply(sink->segments.at[0], 1, (uint32_t[]){1, 2}, 2, cursor_over(exact, size));
}

/* Stores frame 1 calling frame 2, and a stack that borrows those two. */
static struct sink *begin_with_two_frames(void)
{
    struct sink *sink = begin();
    struct batch *batch = new_batch();
    const struct code_address frames[] = {
        {modules[0], 0x11}, {modules[0], 0x11}, {modules[0], 0x22}, {modules[0], 0x11}};
    add_sample(batch, frames + 2, 2, CUT_NONE);
    add_sample(batch, frames, 4, CUT_NONE);
    add_sample(batch, frames + 1, 3, CUT_NONE);
    sink_take(sink, batch);
    assert_true(commit(sink));
    return sink;
}

TEST(late_names_reach_stored_stacks)
{
    struct sink *sink = begin_with_two_frames();
    AUTO_BUFFER reply = {0};
    write_reply(&reply, "ab12", "in;ner\x1b", 2);
    assert_true(apply(sink, reply.at, reply.len));
    assert_true(commit(sink));
    expect("app;app+0x10;outer;in:ner\\x1b");
    expect("app;app+0x10;outer;in:ner\\x1b;app+0x10");
    expect("app;app+0x10;outer;in:ner\\x1b;app+0x10;app+0x10");
    assert_reads_back();
    assert_int_equal(number_from("SELECT count(*) FROM mappings WHERE build_id = 'ab12'"), 1);

    write_reply(&reply, "cd34", "of another file", 1);
    assert_false(apply(sink, reply.at, reply.len));
    sink_free(sink);
}

TEST(a_malformed_answer_changes_nothing)
{
    struct sink *sink = begin_with_two_frames();
    AUTO_BUFFER reply = {0};
    write_reply(&reply, "ab12", "f", 2);
    for (size_t size = 0; size <= reply.len + 1; size++)
        if (size != reply.len)
            assert_false(apply(sink, reply.at, size));

    AUTO_FREE char *overlong = mem_printf("%0*d", INSPECT_MAX_NAME + 1, 0);
    const struct {
        const char *build_id, *name;
        unsigned count;
    } cases[] = {{"xyz", "f", 1},
                 {overlong, "f", 1},
                 {"", overlong, 1},
                 {"", "f", 0},
                 {"", "f", STACK_MAX_INLINED + 1}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        write_reply(&reply, cases[i].build_id, cases[i].name, cases[i].count);
        assert_false(apply(sink, reply.at, reply.len));
    }
    assert_false(sink_has_changes(sink));
    sink_free(sink);
}

static void purge(int64_t recording_id)
{
    for (bool gone = false; !gone;) {
        writer_begin(&writer);
        gone = purge_step(&writer, recording_id);
        assert_int_equal(writer_commit(&writer), 0);
    }
}

TEST(a_purge_removes_one_recording_entirely)
{
    struct sink *first = begin_with_two_frames(), *second = begin();
    AUTO_BUFFER reply = {0};
    write_reply(&reply, "", "f", 2);
    assert_true(apply(first, reply.at, reply.len));
    /* Their segments alternate in the range of ids. */
    for (int round = 0; round < 4; round++) {
        struct sink *sink = round % 2 ? second : first;
        struct batch *batch = round % 2 ? random_batch(50, 6, 3) : new_batch();
        add_sample(batch, &(struct code_address){modules[0], 1}, 1, CUT_NONE);
        if (sink == second)
            expect("app;app+0x1");
        losses_add(&batch->losses, LOSS_RING_FULL, 1, batch->samples.at->time_ns);
        sink_take(sink, batch);
        sink->segments.at[0]->opened = INT64_MIN / 2;
        assert_true(commit(sink));
    }
    sink_free(first);
    sink_free(second);

    purge(1);
    assert_reads_back();
    purge(2);
    assert_int_equal(
        number_from(
            "SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"),
        LENGTH(tables));
    for (size_t i = 0; i < LENGTH(tables); i++) {
        AUTO_FREE char *sql = mem_printf("SELECT count(*) FROM %s", tables[i]);
        if (number_from(sql))
            fail_msg("rows are left in %s", tables[i]);
    }
    assert_int_equal(number_from("PRAGMA freelist_count"), 0);
}

/* The taken keys fall in every place of a statement, and among the rows that are left over. */
TEST(bulk_rows_replace_or_move_on_wherever_a_key_is_taken)
{
    enum { ROWS = 300, TAKEN_EVERY = 17 };
    writer_begin(&writer);
    for (int step = TAKEN_EVERY; step; step = step > 1) {
        AUTO_BULK symbols = {&writer, "symbol"}, samples = {&writer, "sample", .time_column = 1};
        for (int64_t id = 0; id < ROWS; id += step) {
            AUTO_FREE char *name = mem_printf("%d\n", step);
            bulk_add(&symbols, DB_VALUES(db_integer(id), bulk_name(&symbols, name)));
            bulk_add(&samples, DB_VALUES(db_integer(1), db_integer(10 * id), db_integer(0),
                                         db_integer(step), db_integer(id), db_text(NULL)));
        }
    }
    assert_int_equal(writer_commit(&writer), 0);
    int64_t taken = (ROWS + TAKEN_EVERY - 1) / TAKEN_EVERY;
    assert_int_equal(number_from("SELECT count(*) FROM symbol WHERE name = '1\\x0a'"), ROWS);
    assert_int_equal(number_from("SELECT count(*) FROM sample"), ROWS + taken);
    assert_int_equal(number_from("SELECT count(*) FROM sample WHERE time_ns != 10 * stack_id"),
                     taken);
    assert_int_equal(
        number_from(
            "SELECT count(*) FROM sample WHERE time_ns = 10 * stack_id + 1 AND task_id = 1"),
        taken);
}

TEST(a_bulk_row_that_is_wrong_fails_the_commit)
{
    writer_begin(&writer);
    struct bulk symbols = {&writer, "symbol"};
    for (int64_t id = 0; id < 40; id++)
        bulk_add(&symbols, DB_VALUES(db_integer(id), db_text(id == 20 ? NULL : "name")));
    bulk_end(&symbols);
    assert_int_equal(writer_commit(&writer), -EIO);
    assert_int_equal(number_from("SELECT count(*) FROM symbol"), 0);
}

static char *inherited_as_stored(int64_t process_id)
{
    AUTO_STATEMENT *row = NULL;
    require(db_prepare(file.db,
                       "SELECT group_concat(printf('%d-%d+%d %.4s,', start_addr, end_addr, "
                       "file_offset, path), '')"
                       " FROM (SELECT * FROM mappings WHERE process_id = ? AND start_addr ORDER BY "
                       "start_addr)",
                       DB_VALUES(db_integer(process_id)), &row, &error) == 0);
    require(db_step(row, &error) == 1);
    return mem_strdup(db_column_text(row, 0));
}

/* Children are sampled in any order, while their parent goes on mapping. */
TEST(each_child_reads_back_the_mappings_that_it_inherited)
{
    enum { CHILDREN = 200, ADDRESSES = 40 };
    struct space parent = {0}, children[CHILDREN] = {0};
    for (int64_t i = 0; i < CHILDREN; i++) {
        for (uint64_t changes = random_below(3); changes; changes--) {
            uint64_t start = 1 + random_below(ADDRESSES);
            space_map(&parent, (struct mapping){start, start + 1 + random_below(4), random_below(2),
                                                i, .module = modules[random_below(2)]});
        }
        space_inherit(&children[i], &parent, i);
    }
    struct sink *sink = begin();
    const struct snapshot *of_process[CHILDREN + 1];
    for (int64_t i = 1; i <= CHILDREN; i++) {
        struct batch *batch = new_batch();
        struct snapshot *snapshot = children[random_below(i)].inherited;
        of_process[i] = snapshot;
        vec_add(&batch->inheritances, {last_task, snapshot_ref(snapshot)});
        sink_take(sink, batch);
        if (!random_below(50))
            sink->segments.at[0]->opened = INT64_MIN / 2;
        if (i == CHILDREN || !random_below(5))
            assert_true(commit(sink));
    }
    sink_free(sink);

    for (int64_t i = 1; i <= CHILDREN; i++) {
        AUTO_BUFFER wanted = {0};
        vec_each(mapping, of_process[i])
            buffer_printf(&wanted, "%" PRIu64 "-%" PRIu64 "+%" PRIu64 " %.4s,", mapping->start,
                          mapping->end, mapping->offset, mapping->module->path);
        AUTO_FREE char *stored = inherited_as_stored(i);
        assert_string_equal(stored, buffer_text(&wanted));
    }
    assert_true(number_from("SELECT count(*) FROM mapping_set") > 1);
    purge(1);
    assert_int_equal(number_from("SELECT count(*) FROM set_mapping"), 0);
    for (size_t i = 0; i < CHILDREN; i++)
        space_free(&children[i]);
    space_free(&parent);
}

TEST(a_purge_removes_sets_that_outlived_every_segment)
{
    struct sink *sink = begin();
    struct batch *batch = random_batch(5, 3, 3);
    const struct mapping mapping = {4096, 8192, .module = modules[1]};
    vec_add(&batch->inheritances, {last_task, snapshot_new(&mapping, 1, 0)});
    sink_take(sink, batch);
    assert_true(commit(sink));
    sink_free(sink);

    /* The child lives on, idle, while its samples expire. */
    const struct trim trim = {1, clock_unix(), INT64_MAX, WRITER_STEP_ROWS};
    writer_begin(&writer);
    while (trim_advance(&writer, &trim).until_ns || trim_tidy(&writer, &trim)) {
    }
    assert_int_equal(writer_commit(&writer), 0);
    assert_int_equal(number_from("SELECT count(*) FROM segment"), 0);
    assert_int_equal(number_from("SELECT count(*) FROM mappings WHERE start_addr = 4096"), 1);

    purge(1);
    assert_int_equal(number_from("SELECT count(*) FROM set_mapping"), 0);
    assert_int_equal(number_from("SELECT count(*) FROM mapping_set"), 0);
}

/* The bound on what waits for the writer goes by a batch's size. */
TEST(a_batch_counts_each_snapshot_that_it_holds_once)
{
    enum { MAPPINGS = 1000, SNAPSHOTS = 2, CHILDREN = 20 };
    struct mapping mappings[MAPPINGS];
    for (uint64_t i = 0; i < MAPPINGS; i++)
        mappings[i] = (struct mapping){i, i + 1, .module = modules[0]};
    struct snapshot *snapshots[SNAPSHOTS];
    for (int i = 0; i < SNAPSHOTS; i++)
        snapshots[i] = snapshot_new(mappings, MAPPINGS, 0);
    struct batch *batch = NEW(struct batch);
    for (int i = 0; i < CHILDREN; i++)
        vec_add(&batch->inheritances, {i + 1, snapshot_ref(snapshots[i % SNAPSHOTS])});
    assert_int_equal(batch_bytes(batch) / sizeof(mappings), SNAPSHOTS);
    batch_drop_code(batch);
    assert_int_equal(batch_bytes(batch) / sizeof(mappings), 0);
    batch_free(batch);
    for (int i = 0; i < SNAPSHOTS; i++)
        snapshot_unref(snapshots[i]);
}

TEST(a_demand_follows_no_link_that_stands_for_the_wal)
{
    AUTO_FREE char *link = mem_printf("%s/other.db-wal", directory),
                   *other = mem_printf("%s/other.db", directory);
    assert_int_equal(symlink("pmc.db-wal", link), 0);
    struct wal_demand demand = {0};
    wal_demand_raise(&demand, other, WAL_END_OLD);
    assert_false(wal_demand_is_raised(path, WAL_END_OLD));
    wal_demand_withdraw(&demand);

    wal_demand_raise(&demand, path, WAL_END_OLD);
    assert_true(wal_demand_is_raised(path, WAL_END_OLD));
    assert_false(wal_demand_is_raised(other, WAL_END_OLD));
    wal_demand_withdraw(&demand);
}

TEST(names_that_a_segment_has_no_room_for_are_counted)
{
    struct sink *sink = begin_with_two_frames();
    struct segment *segment = sink->segments.at[0];
    size_t bytes = segment->symbols.bytes;
    segment->symbols.bytes = SIZE_MAX;
    assert_int_equal(segment_add_symbol(segment, "f") + segment_add_symbol(segment, "g"), 0);
    segment->symbols.bytes = bytes;
    assert_true(commit(sink));
    assert_true(commit(sink));
    assert_int_equal(number_from("SELECT sum(count) FROM losses WHERE reason = 'names-dropped'"),
                     2);
    sink_free(sink);
}

TEST(losses_keep_their_sum_and_their_span_however_many_pile_up)
{
    CLEANUP(losses_release) struct losses losses = {0};
    uint64_t total = 0;
    for (int64_t since = DAY; since < 2 * DAY; since += MINUTE) {
        uint64_t count = random_below(5000);
        losses_spread(&losses, LOSS_RING_FULL, count, since, since + (int64_t)random_below(MINUTE));
        losses_add(&losses, LOSS_THROTTLED, 1, since);
        total += count;
    }
    assert_int_equal(losses_count_samples(&losses), total);
    assert_in_range(losses.rows.len, 1000, 4096);
    uint64_t halves[2] = {0};
    vec_each(row, &losses.rows) {
        assert_in_range(row->time_ns, DAY, 2 * DAY);
        halves[row->time_ns > DAY + DAY / 2] += row->reason == LOSS_RING_FULL ? row->count : 0;
    }
    assert_int_equal(halves[0] + halves[1], total);
    assert_in_range(halves[0], total * 45 / 100, total * 55 / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(stacks_come_back_from_the_writer_thread, set_up, tear_down),
        cmocka_unit_test_setup_teardown(stacks_come_back_across_segments, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_segment_can_fill_up_within_a_batch, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_gap_holds_no_sample_that_was_stored, set_up, tear_down),
        cmocka_unit_test_setup_teardown(samples_that_names_cannot_keep_up_with_leave_a_gap, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(each_write_can_fail_without_loss_or_doubling, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(each_child_reads_back_the_mappings_that_it_inherited,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(losses_keep_their_sum_and_their_span_however_many_pile_up,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(names_that_a_segment_has_no_room_for_are_counted, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_purge_removes_sets_that_outlived_every_segment, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_batch_counts_each_snapshot_that_it_holds_once, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_demand_follows_no_link_that_stands_for_the_wal, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(late_names_reach_stored_stacks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_malformed_answer_changes_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_purge_removes_one_recording_entirely, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bulk_rows_replace_or_move_on_wherever_a_key_is_taken,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_bulk_row_that_is_wrong_fails_the_commit, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("store", tests, NULL, NULL);
}
