/* Drives the state machine of off-CPU time with replayed context switches. */
#include "unit/replay.h"

#include <inttypes.h>

#include "source/waits.h"

#define AT(ms) (REPLAY_START + (ms)*MILLISECOND)

static struct waits waits;
static struct replay_source *source;

static void take_sample(void *context, const struct sample *sample)
{
    waits_take_sample(context, sample);
}

static void begin(struct replay *replay)
{
    waits = (struct waits){&replay->pipeline};
    source = replay_add_source(replay);
    source->take = take_sample;
    source->context = &waits;
    waits_begin(&waits, AT(0));
}

static int tear_down(void **state)
{
    waits_release(&waits);
    return replay_tear_down(state);
}
#define WAITS_TEST(name) cmocka_unit_test_setup_teardown(name, replay_set_up, tear_down)

static void switch_out(uint32_t tid, int64_t ms, enum switch_kind kind)
{
    replay_sample(source, tid, AT(ms));
    waits_note_switch(&waits, tid, AT(ms) + 1, kind);
}

static void switch_in(uint32_t tid, int64_t ms)
{
    waits_note_switch(&waits, tid, AT(ms), SWITCH_IN);
}

static void advance(struct replay *replay, int64_t ms, bool is_last)
{
    replay_pass(replay, AT(ms));
    waits_advance(&waits, AT(ms), is_last);
}

static int64_t rounded_ms(int64_t ns)
{
    return (ns + MILLISECOND / 2) / MILLISECOND;
}

/* Each row as "from-to:reason/frames", in ms. The reason is one of the frames. */
static void assert_waits(const struct replay *replay, const char *expected)
{
    const struct batch *batch = replay->pipeline.batch;
    AUTO_BUFFER text = {0};
    vec_each(row, &batch->samples) {
        int64_t end = row->time_ns - REPLAY_START;
        buffer_printf(&text, "%s%" PRId64 "-%" PRId64 ":%s/%d", text.len ? " " : "",
                      rounded_ms(end - (int64_t)row->weight), rounded_ms(end),
                      batch->frames.at[row->first_frame].module->name, row->frame_count);
    }
    assert_string_equal(buffer_text(&text), expected);
    assert_int_equal(batch->taken, batch->samples.len + losses_count_samples(&batch->losses));
}

static void switches_from_other_cpus_can_come_in_any_order(void **state)
{
    struct replay *replay = *state;
    begin(replay);
    replay_add_rules(replay);
    switch_in(APP, 70);
    switch_in(APP, 30);
    switch_out(APP, 50, SWITCH_PREEMPTED);
    switch_out(APP, 10, SWITCH_ASLEEP);
    advance(replay, 40, false);
    assert_waits(replay, "10-30:[sleeping]/3");
    advance(replay, 100, true);
    assert_waits(replay, "10-30:[sleeping]/3 50-70:[preempted]/3");
}

static void a_wait_can_end_before_its_stack_is_known(void **state)
{
    struct replay *replay = *state;
    begin(replay);
    switch_out(APP, 10, SWITCH_ASLEEP);
    switch_in(APP, 30);
    advance(replay, 100, true);
    assert_waits(replay, "");
    replay_add_rules(replay);
    pipeline_retry(&replay->pipeline, 0);
    assert_waits(replay, "10-30:[sleeping]/3");
}

static void a_long_wait_is_stored_for_each_second_and_ends_with_the_recording(void **state)
{
    struct replay *replay = *state;
    begin(replay);
    replay_add_rules(replay);
    switch_out(APP, 400, SWITCH_ASLEEP);
    for (int64_t ms = 500; ms < 2300; ms += 250)
        advance(replay, ms, false);
    advance(replay, 2300, true);
    assert_waits(replay, "400-1000:[sleeping]/3 1000-2000:[sleeping]/3 2000-2300:[sleeping]/3");
}

static void after_a_stall_no_row_is_longer_than_a_minute(void **state)
{
    struct replay *replay = *state;
    begin(replay);
    replay_add_rules(replay);
    switch_out(APP, 0, SWITCH_ASLEEP);
    switch_in(APP, 130000);
    advance(replay, 131500, true);
    assert_waits(replay, "70000-130000:[sleeping]/3 10000-70000:[sleeping]/3 0-10000:[sleeping]/3");
}

static void a_wait_ends_where_switches_were_lost(void **state)
{
    struct replay *replay = *state;
    begin(replay);
    replay_add_rules(replay);
    switch_out(APP, 10, SWITCH_ASLEEP);
    waits_note_gap(&waits, AT(20), AT(60));
    /* This one's sample still fitted, but none of its time is certain. */
    switch_out(WORKER, 30, SWITCH_ASLEEP);
    switch_in(APP, 80);
    switch_in(WORKER, 90);
    advance(replay, 100, true);
    assert_waits(replay, "10-20:[sleeping]/3");
    assert_int_equal(replay->pipeline.batch->losses.totals[LOSS_RING_FULL], 1);
}

static void after_lost_switches_only_a_blocked_thread_waits_on(void **state)
{
    struct replay *replay = *state;
    begin(replay);
    replay_add_rules(replay);
    replay_show_state(replay, APP, 'R');
    replay_show_state(replay, WORKER, 'S');
    switch_out(APP, 10, SWITCH_ASLEEP);
    switch_out(WORKER, 10, SWITCH_ASLEEP);
    waits_note_gap(&waits, AT(20), AT(60));
    advance(replay, 1100, false);
    assert_waits(replay, "10-20:[sleeping]/3 10-20:[sleeping]/3");
    assert_null(map_get_pointer(&waits.open, APP, 0));
    assert_non_null(map_get_pointer(&waits.open, WORKER, 0));
}

static void random_schedules_add_up_to_the_time_off_cpu(void **state)
{
    enum { LONGEST_MS = 400, END_MS = 20000 };
    struct replay *replay = *state;
    begin(replay);
    random_seed(1);
    int64_t expected_ms = 0;
    for (uint32_t tid = APP; tid <= WORKER; tid++) {
        for (int64_t ms = 1; ms < END_MS - LONGEST_MS;
             ms += 1 + (int64_t)random_below(LONGEST_MS)) {
            int64_t length = 1 + (int64_t)random_below(LONGEST_MS);
            switch_out(tid, ms, random_below(2) ? SWITCH_ASLEEP : SWITCH_PREEMPTED);
            switch_in(tid, ms += length);
            expected_ms += length;
        }
    }
    bool has_rules = false;
    for (int64_t ms = 0; ms < END_MS; ms += (int64_t)random_below(1500)) {
        if (ms > END_MS / 3 && !has_rules) {
            replay_add_rules(replay);
            has_rules = true;
        }
        pipeline_retry(&replay->pipeline, 0);
        advance(replay, ms, false);
    }
    advance(replay, END_MS, true);
    uint64_t stored = 0;
    vec_each(row, &replay->pipeline.batch->samples)
        stored += row->weight;
    assert_int_equal(stored, expected_ms * MILLISECOND);
    assert_int_equal(replay->pipeline.weights[0], stored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WAITS_TEST(switches_from_other_cpus_can_come_in_any_order),
        WAITS_TEST(a_wait_can_end_before_its_stack_is_known),
        WAITS_TEST(a_long_wait_is_stored_for_each_second_and_ends_with_the_recording),
        WAITS_TEST(after_a_stall_no_row_is_longer_than_a_minute),
        WAITS_TEST(a_wait_ends_where_switches_were_lost),
        WAITS_TEST(after_lost_switches_only_a_blocked_thread_waits_on),
        WAITS_TEST(random_schedules_add_up_to_the_time_off_cpu),
    };
    return cmocka_run_group_tests_name("waits", tests, NULL, NULL);
}
