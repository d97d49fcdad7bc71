/* Writes samples as the collector would, and reads them back as users do. */
#include "unit/store_fixture.h"

#include "db/wal_demand.h"
#include "inspect/protocol.h"
#include "store/bulk.h"
#include "store/naming.h"
#include "store/trim.h"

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
        assert_int_equal(store_begin(store, &info, &totals, &sink, &error), 0);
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
    "revision",    "departed",    "recording", "channel",    "process", "thread",
    "task",        "module",      "mapping",   "segment",    "symbol",  "frame",
    "stack",       "sample",      "loss",      "increment",  "gap",     "mapping_set",
    "set_mapping", "inheritance", "sum_level", "sum_step",   "sum_row", "sum_task",
    "sum_frame",   "sum_node",    "past_loss", "past_build", "burst"};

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
        buffer_add_value(reply, uint32_t, 5);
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

/* The collector then makes its tasks anew, and never retires the old ones. */
TEST(tasks_from_before_shedding_can_expire)
{
    struct sink *sink = begin();
    sink_take(sink, new_batch());
    struct batch *renewal = new_batch();
    renewal->renews_all = true;
    sink_take(sink, renewal);
    assert_true(commit(sink));
    assert_int_equal(number_from("SELECT sum(id) FROM task WHERE used_ns IS NULL"), last_task);
    sink_free(sink);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(stacks_come_back_from_the_writer_thread),
        STORE_TEST(stacks_come_back_across_segments),
        STORE_TEST(a_segment_can_fill_up_within_a_batch),
        STORE_TEST(each_write_can_fail_without_loss_or_doubling),
        STORE_TEST(tasks_from_before_shedding_can_expire),
        STORE_TEST(late_names_reach_stored_stacks),
        STORE_TEST(a_malformed_answer_changes_nothing),
        STORE_TEST(a_purge_removes_one_recording_entirely),
        STORE_TEST(bulk_rows_replace_or_move_on_wherever_a_key_is_taken),
        STORE_TEST(a_bulk_row_that_is_wrong_fails_the_commit),
        STORE_TEST(a_demand_follows_no_link_that_stands_for_the_wal),
    };
    return cmocka_run_group_tests_name("store", tests, NULL, NULL);
}
