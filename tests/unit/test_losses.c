/* What the store drops, and how that is counted. */
#include "unit/store_fixture.h"

#include "store/shedding.h"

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
            assert_true(shedding_before_submit(
                &(struct store_load){.has_backlog = true, .failing_since = 1}, batch));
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
    shedding_before_take(&(struct store_load){0},
                         (struct writer_load){.open_segments = sink->segments.len}, batch);
    sink_take(sink, batch);
    assert_true(commit(sink));
    sink_free(sink);
    assert_int_equal(number_from("SELECT count(*) FROM samples"), 0);
    assert_int_equal(number_from("SELECT count(*) FROM processes"), 1);
    assert_int_equal(number_from("SELECT count FROM losses WHERE reason = 'store-behind'"), 7);
    assert_int_equal(number_from("SELECT end_ns FROM gaps WHERE reason = 'not-stored'"), 900);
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
        STORE_TEST(a_gap_holds_no_sample_that_was_stored),
        STORE_TEST(samples_that_names_cannot_keep_up_with_leave_a_gap),
        STORE_TEST(names_that_a_segment_has_no_room_for_are_counted),
        STORE_TEST(losses_keep_their_sum_and_their_span_however_many_pile_up),
    };
    return cmocka_run_group_tests_name("losses", tests, NULL, NULL);
}
