/* Drives the pipeline from a replayed source, and reads the batch that it fills. */
#include "unit/replay.h"

#include <inttypes.h>

#define AT(ms) (REPLAY_START + (ms)*MILLISECOND)

static const char *comm_of(const struct batch *batch, int64_t task_id)
{
    vec_each(task, &batch->tasks)
        if (task->id == task_id)
            return task->comm;
    return "no task";
}

/* Each sample as "ms:thread;outermost;...;leaf", and with "!" and the reason if it is cut. */
static void assert_samples(const struct replay *replay, const char *expected)
{
    const struct batch *batch = replay->pipeline.batch;
    AUTO_BUFFER text = {0};
    vec_each(row, &batch->samples) {
        buffer_printf(&text, "%s%" PRId64 ":%s", text.len ? " " : "",
                      (row->time_ns - REPLAY_START) / MILLISECOND, comm_of(batch, row->task_id));
        for (size_t i = row->frame_count; i--;) {
            struct code_address frame = batch->frames.at[row->first_frame + i];
            buffer_printf(&text, ";%s",
                          frame.module != replay->program ? frame.module->path
                          : frame.offset == IN_LEAF       ? "leaf"
                          : frame.offset == IN_MAIN       ? "main"
                                                          : "elsewhere");
        }
        if (row->cut)
            buffer_printf(&text, "!%s",
                          row->cut == CUT_OVERLOAD       ? "overload"
                          : row->cut == CUT_SKID         ? "skid"
                          : row->cut == CUT_UNKNOWN_CODE ? "unknown"
                                                         : "other");
    }
    assert_string_equal(buffer_text(&text), expected);
}

static void a_sample_meets_the_name_and_the_program_of_its_time(void **state)
{
    struct replay *replay = *state;
    struct replay_source *source = replay_add_source(replay);
    replay_add_rules(replay);
    replay_sample(source, APP, AT(1));
    replay_sample(source, APP, AT(3))->in_kernel = true;
    replay_sample(source, APP, AT(5));
    replay_task_event(replay, (struct task_event){TASK_EXEC, .time = AT(4), .pid = APP, .tid = APP,
                                                  .comm = "next"});
    replay_task_event(replay, (struct task_event){TASK_RENAME, .time = AT(2), .pid = APP,
                                                  .tid = APP, .comm = "renamed"});
    replay_pass(replay, AT(10));
    assert_samples(replay, "1:app;main;leaf 3:renamed;main;leaf;[kernel] 5:next;[unknown]!unknown");
}

static void a_precise_sample_has_its_own_instruction_and_no_callers_of_another(void **state)
{
    static const uint64_t in_caller = CODE + IN_MAIN, further = CODE + IN_LEAF + 4;
    static const uint64_t by_frame_pointers[] = {CODE + IN_LEAF + 8, CODE + IN_MAIN + 1},
                          far_away[] = {CODE + 0x1000, CODE + IN_MAIN + 1};
    const struct cursor chains[] = {cursor_over(&further, 8), cursor_over(&in_caller, 8),
                                    cursor_over(by_frame_pointers, 16), cursor_over(far_away, 16)};
    struct replay *replay = *state;
    struct replay_source *source = replay_add_source(replay);
    replay_add_rules(replay);
    for (int i = 0; i < (int)LENGTH(chains); i++) {
        struct sample *sample = replay_sample(source, APP, AT(i));
        sample->is_precise = true;
        sample->user_chain = chains[i];
        if (chains[i].left > 8)
            sample->user.registers[ARCH_PC] = 0;
    }
    replay_pass(replay, AT(10));
    assert_samples(replay, "0:app;main;leaf 1:app;leaf!skid 2:app;main;leaf 3:app;leaf!skid");
}

static void two_sources_fill_one_batch(void **state)
{
    struct replay *replay = *state;
    struct replay_source *first = replay_add_source(replay), *second = replay_add_source(replay);
    replay_add_rules(replay);
    replay_sample(first, APP, AT(2));
    struct sample *other = replay_sample(second, APP, AT(1));
    other->channel = 1;
    other->weight = 7;
    replay_pass(replay, AT(10));
    assert_samples(replay, "2:app;main;leaf 1:app;main;leaf");
    assert_int_equal(replay->pipeline.batch->tasks.len, 1);
    assert_int_equal(replay->pipeline.weights[0], MILLISECOND);
    assert_int_equal(replay->pipeline.weights[1], 7);
}

static void what_is_filtered_out_is_neither_taken_nor_lost(void **state)
{
    struct replay *replay = *state;
    struct replay_source *source = replay_add_source(replay);
    replay_add_rules(replay);
    replay->pipeline.only = "work*";
    replay->pipeline.ended = AT(5);
    replay_sample(source, WORKER, AT(-1));
    replay_sample(source, APP, AT(1));
    replay_sample(source, WORKER, AT(2));
    replay_sample(source, WORKER, AT(6));
    replay_pass(replay, AT(10));
    pipeline_count_lost(&replay->pipeline, LOSS_RING_FULL, 9, AT(-3), AT(-1));
    assert_samples(replay, "2:worker;main;leaf");
    assert_int_equal(replay->pipeline.batch->taken, 1);
    assert_int_equal(replay->pipeline.batch->losses.rows.len, 0);
}

static void a_confined_user_gets_no_sample_of_an_unverified_task(void **state)
{
    struct replay *replay = *state;
    struct replay_source *source = replay_add_source(replay);
    replay_add_rules(replay);
    static const struct user viewer = {1000, 1000};
    replay->tracker.context.viewer = &viewer;
    replay_sample(source, APP, AT(1));
    replay_sample(source, 999, AT(2))->pid = 999;
    replay_pass(replay, AT(10));
    assert_samples(replay, "1:app;main;leaf");
    assert_int_equal(replay->pipeline.batch->taken, 2);
    assert_int_equal(replay->pipeline.batch->losses.totals[LOSS_NOT_PERMITTED], 1);
    assert_null(table_image(&replay->tracker.table, 999));
}

static void a_parked_sample_outlives_its_source_and_holds_back_the_batch(void **state)
{
    struct replay *replay = *state;
    replay_sample(replay_add_source(replay), APP, AT(1))->in_kernel = true;
    replay_task_event(replay,
                      (struct task_event){TASK_EXIT, .time = AT(2), .pid = APP, .tid = APP});
    replay_pass(replay, AT(5000));
    assert_int_equal(replay->shared.rules.unsent.count, 1);
    struct batch *first = pipeline_close_batch(&replay->pipeline, AT(5000));
    require(first);
    assert_true(first->taken == 1 && !first->samples.len && first->complete_ns < AT(1));
    batch_free(first);

    /* The clock is set meanwhile, which must not move it. */
    replay->tracker.table.wall_offset = HOUR;
    replay_add_rules(replay);
    pipeline_retry(&replay->pipeline, 0);
    assert_samples(replay, "1:app;main;leaf;[kernel]");
}

static void a_sample_that_waits_too_long_is_cut_and_marked(void **state)
{
    struct replay *replay = *state;
    replay_sample(replay_add_source(replay), APP, AT(1));
    replay_pass(replay, AT(10));
    pipeline_retry(&replay->pipeline, 0);
    assert_samples(replay, "");
    pipeline_retry(&replay->pipeline, INT64_MAX);
    assert_samples(replay, "1:app;leaf!overload");
}

static void a_copy_of_a_sample_points_to_nothing_of_its_source(void **state)
{
    (void)state;
    uint8_t theirs[] = "kernel..user....stack", ours[sizeof(theirs)];
    struct sample sample = {.kernel_chain = cursor_over(theirs, 8),
                            .user_chain = cursor_over(theirs + 8, 8),
                            .user.stack = {theirs + 16, STACK, 5}};
    assert_int_equal(sample_borrowed_bytes(&sample), 21);
    sample_move_borrowed(&sample, ours);
    memset(theirs, 0, sizeof(theirs));
    assert_memory_equal(sample.kernel_chain.at, "kernel..", 8);
    assert_memory_equal(sample.user_chain.at, "user....", 8);
    assert_memory_equal(sample.user.stack.bytes, "stack", 5);
}

static void all_that_is_taken_is_stored_or_lost(void **state)
{
    enum { PASSES = 300, RULES_COME = 100 };
    struct replay *replay = *state;
    struct replay_source *source = replay_add_source(replay);
    uint64_t offered = 0, taken = 0, stored = 0, lost = 0;
    random_seed(1);
    for (int64_t pass = 0; pass < PASSES; pass++) {
        for (uint64_t count = random_below(5); count--; offered++)
            replay_sample(source, APP + random_below(4), AT(pass));
        uint64_t dropped = random_below(8) ? 0 : random_below(100);
        pipeline_count_lost(&replay->pipeline, LOSS_RING_FULL, dropped, AT(pass - 5), AT(pass));
        offered += dropped;
        replay_pass(replay, AT(pass));
        if (pass == RULES_COME)
            replay_add_rules(replay);
        pipeline_retry(&replay->pipeline, random_below(20) ? 0 : INT64_MAX);
        struct batch *batch = pipeline_close_batch(&replay->pipeline, AT(pass));
        if (batch) {
            taken += batch->taken;
            stored += batch->samples.len;
            lost += losses_count_samples(&batch->losses);
        }
        batch_free(batch);
        assert_int_equal(taken, offered);
        assert_int_equal(taken, stored + lost + replay->pipeline.parked.len);
    }
    assert_true(stored > PASSES && lost > 0 && !replay->pipeline.parked.len);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REPLAY_TEST(a_sample_meets_the_name_and_the_program_of_its_time),
        REPLAY_TEST(a_precise_sample_has_its_own_instruction_and_no_callers_of_another),
        REPLAY_TEST(two_sources_fill_one_batch),
        REPLAY_TEST(what_is_filtered_out_is_neither_taken_nor_lost),
        REPLAY_TEST(a_confined_user_gets_no_sample_of_an_unverified_task),
        REPLAY_TEST(a_parked_sample_outlives_its_source_and_holds_back_the_batch),
        REPLAY_TEST(a_sample_that_waits_too_long_is_cut_and_marked),
        REPLAY_TEST(a_copy_of_a_sample_points_to_nothing_of_its_source),
        REPLAY_TEST(all_that_is_taken_is_stored_or_lost),
    };
    return cmocka_run_group_tests_name("pipeline", tests, NULL, NULL);
}
