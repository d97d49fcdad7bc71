/* For the tests of the store: a writer on a scratch database, and batches to give it. */
#pragma once

#include "unit/support.h"

#include <inttypes.h>

#include "base/clock.h"
#include "format/open.h"
#include "serve/serve.h"
#include "store/file.h"
#include "store/purge.h"
#include "store/sink.h"

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

enum { PERIOD = 1000 };

static char *directory, *path;
static struct store_file file;
static struct writer writer;
static struct error error;
/* They have no files, so no inspector is asked about them. */
static struct module *modules[2];
static struct channel_info channel = {"cpu-clock", "nanoseconds", 0, PERIOD};
static const struct recording_info info = {
    .kind = "record", .target = "test", .started_ns = 1, .channels = {&channel, 1}};

/* The folded lines of the samples written so far, with their counts. */
static struct intern lines;
static struct map counts;
static int64_t last_time, last_task;

static inline int set_up(void **state)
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

static inline void forget_expected(void)
{
    intern_free(&lines);
    map_free(&counts);
}

static inline int tear_down(void **state)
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

static inline void expect(const char *line)
{
    uint32_t number = intern_text(&lines, line);
    map_put(&counts, number, 0, map_get(&counts, number, 0) + 1);
}

static inline struct batch *new_batch(void)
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

static inline void add_sample(struct batch *batch, const struct code_address *frames, size_t count,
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
static inline struct batch *random_batch(size_t samples, size_t deepest, uint64_t addresses)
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

static inline void assert_expected_lines(struct buffer *text)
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

static inline int collect_data(void *context, const Pmcd__Reply *reply)
{
    if (reply->kind_case == PMCD__REPLY__KIND_DATA)
        buffer_add(context, reply->data.data, reply->data.len);
    return 0;
}

/* Both ways of reading must give the expected lines for the latest recording. */
static inline void assert_reads_back(void)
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

static inline int64_t number_from(const char *sql)
{
    AUTO_DB *db = NULL;
    int64_t number = -1;
    if (format_open_reader(path, &db, &error) < 0 ||
        db_get_integer(db, sql, DB_NO_VALUES, &number, &error) < 0)
        fail_msg("%s: %s", sql, ERROR_TEXT(&error));
    return number;
}

static inline struct sink *begin(void)
{
    forget_expected();
    writer_begin(&writer);
    struct sink *sink = sink_new(&writer, &info);
    assert_int_equal(writer_commit(&writer), 0);
    return sink;
}

static inline bool commit(struct sink *sink)
{
    writer_begin(&writer);
    sink_write(sink);
    if (writer_commit(&writer) < 0)
        return false;
    sink_committed(sink);
    return true;
}

static inline void purge(int64_t recording_id)
{
    for (bool gone = false; !gone;) {
        writer_begin(&writer);
        gone = purge_step(&writer, recording_id);
        assert_int_equal(writer_commit(&writer), 0);
    }
}

/* Stores frame 1 calling frame 2, and a stack that borrows those two. */
static inline struct sink *begin_with_two_frames(void)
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
