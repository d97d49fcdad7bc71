/* The mappings that forked children share. */
#include "unit/store_fixture.h"

#include "model/space.h"
#include "store/trim.h"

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

/* The child lives on, idle, while its samples expire. */
static void outlive_every_segment(struct sink *sink)
{
    struct batch *batch = random_batch(5, 3, 3);
    const struct mapping mapping = {4096, 8192, .module = modules[1]};
    vec_add(&batch->inheritances, {last_task, snapshot_new(&mapping, 1, 0)});
    sink_take(sink, batch);
    assert_true(commit(sink));
    sink_free(sink);

    const struct trim trim = {1, clock_unix(), INT64_MAX, WRITER_STEP_ROWS};
    writer_begin(&writer);
    while (trim_advance(&writer, &trim).until_ns || trim_tidy(&writer, &trim)) {
    }
    assert_int_equal(writer_commit(&writer), 0);
    assert_int_equal(number_from("SELECT count(*) FROM segment"), 0);
    assert_int_equal(number_from("SELECT count(*) FROM mappings WHERE start_addr = 4096"), 1);
}

/* As when names that a killed daemon still awaited are added while the next one records. */
TEST(a_supplement_that_is_older_than_a_process_leaves_its_mappings)
{
    struct sink *sink = begin();
    sink_take(sink, random_batch(5, 3, 3));
    assert_true(commit(sink));

    struct segment *supplement = segment_new(&writer, 1);
    supplement->is_supplement = supplement->changed = true;
    writer_begin(&writer);
    segment_write(supplement);
    assert_int_equal(writer_commit(&writer), 0);
    segment_free(supplement);

    outlive_every_segment(sink);
}

TEST(a_purge_removes_sets_that_outlived_every_segment)
{
    outlive_every_segment(begin());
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(each_child_reads_back_the_mappings_that_it_inherited),
        STORE_TEST(a_supplement_that_is_older_than_a_process_leaves_its_mappings),
        STORE_TEST(a_purge_removes_sets_that_outlived_every_segment),
        STORE_TEST(a_batch_counts_each_snapshot_that_it_holds_once),
    };
    return cmocka_run_group_tests_name("mapping_sets", tests, NULL, NULL);
}
