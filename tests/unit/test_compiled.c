/* Replays the races between a sample, the reading of its code, and that code's being replaced. */
#include "unit/replay.h"

#include "pipeline/app_process.h"
#include "runtime/follower.h"
#include "runtime/list.h"

enum { START = 0x1000, END = 0x1100, INSIDE = 0x1040 };

static struct app_functions functions;
static struct app_process *process;
static int64_t base;

static int begin(void **state)
{
    (void)state;
    process = app_process_new(&functions, &(struct interpreter_place){.number = RUNTIME_hotspot});
    base = clock_monotonic() + HOUR; /* so that no failure is later than a sample */
    return 0;
}

static int end(void **state)
{
    (void)state;
    app_process_free(process);
    app_functions_sweep(&functions, true);
    return functions.cached_bytes != 0;
}

/* Answers the one question there is, as an inspector would that finds this code there. */
static void answer(int64_t ms, uint64_t epoch_before, uint64_t epoch_after, uint64_t identity)
{
    assert_int_equal(process->cache.wanted.len, 1);
    struct app_frame asked = process->cache.wanted.at[--process->cache.wanted.len];
    struct app_status statuses[] = {{{epoch_before}, true}, {{epoch_after}, true}};
    AUTO_BUFFER reply = {0};
    buffer_add(&reply, statuses, sizeof(statuses));
    bool is_same = asked.fingerprint == identity;
    buffer_add_value(&reply, uint8_t, is_same ? APP_CODE_UNCHANGED : APP_CODE_NAMED);
    if (!is_same)
        compiled_write(&(struct compiled_code){{START, END, identity}}, &reply);
    app_process_take(process, &asked, 1, base + ms * MILLISECOND, cursor_over(reply.at, reply.len));
}

static struct app_moment moment(int64_t ms, uint64_t epoch)
{
    return (struct app_moment){base + ms * MILLISECOND, {{epoch, epoch}}};
}

/* The identity of the code that such a sample gets, or else the outcome's negative. */
static int64_t find(int64_t ms, uint64_t epoch)
{
    const struct compiled_code *code;
    struct app_moment sample = moment(ms, epoch);
    enum app_lookup lookup = compiled_cache_find(&process->compiled, INSIDE, NULL, &sample, &code);
    return lookup == APP_FOUND ? (int64_t)code->header.identity : -(int64_t)lookup;
}

TEST(code_is_read_once_in_an_epoch)
{
    assert_int_equal(find(0, 5), -APP_AWAITED);
    answer(1, 5, 5, 77);
    assert_int_equal(find(0, 5), 77);
    assert_int_equal(find(60000, 5), 77);
    assert_int_equal(process->cache.wanted.len, 0);
}

TEST(code_that_is_first_read_in_a_later_epoch_is_not_the_samples)
{
    find(0, 5);
    answer(2, 6, 6, 77);
    assert_int_equal(find(0, 5), -APP_FREED);
    assert_int_equal(find(1, 6), 77);
}

TEST(code_that_is_read_as_an_epoch_ends_is_sure_in_neither)
{
    find(0, 5);
    answer(2, 5, 6, 77);
    assert_int_equal(find(0, 5), -APP_FREED);
    assert_int_equal(find(1, 6), -APP_FREED);
}

TEST(code_that_is_the_same_before_and_after_was_there_between)
{
    find(0, 5);
    answer(1, 5, 5, 77);
    find(0, 5);
    assert_int_equal(find(10, 6), -APP_AWAITED);
    answer(20, 9, 9, 77);
    assert_int_equal(find(10, 6), 77);
}

TEST(code_that_has_been_replaced_gives_neither_name_to_a_sample_between)
{
    find(0, 5);
    answer(1, 5, 5, 77);
    find(0, 5);
    find(10, 6);
    answer(20, 7, 7, 88);
    assert_int_equal(find(10, 6), -APP_FREED);
    assert_int_equal(find(15, 7), 88);
}

/* It may have been dead already, and then is freed within its epoch. */
TEST(code_that_was_only_guessed_at_is_read_again_for_a_later_sample)
{
    struct app_moment sample = moment(0, 5);
    compiled_cache_guess(&process->compiled, INSIDE, &sample);
    answer(1, 5, 5, 77);
    assert_int_equal(find(10, 5), -APP_AWAITED);
    answer(11, 5, 5, 88);
    assert_int_equal(find(10, 5), 88);
}

static void answer_name(int64_t ms, uint64_t epoch, const char *name)
{
    assert_int_equal(process->cache.wanted.len, 1);
    struct app_frame asked = process->cache.wanted.at[--process->cache.wanted.len];
    struct app_status status = {{epoch, epoch}, true};
    AUTO_BUFFER reply = {0};
    buffer_add(&reply, &status, sizeof(status));
    buffer_add(&reply, &status, sizeof(status));
    buffer_add_value(&reply, uint8_t, APP_CODE_NAMED);
    buffer_add(&reply, name, strlen(name) + 1);
    buffer_add(&reply, (char[22]){0}, 22); /* no file, bounds or lines */
    app_process_take(process, &asked, 1, base + ms * MILLISECOND, cursor_over(reply.at, reply.len));
}

static const char *find_name(int64_t ms, uint64_t epoch)
{
    const struct app_function *function;
    struct app_moment sample = {base + ms * MILLISECOND, {{epoch, epoch}, {epoch, epoch}}};
    enum app_lookup lookup = app_names_find(
        &process->names, &(struct app_frame){START, .fingerprint = 1}, &sample, &function);
    return lookup == APP_FOUND     ? function->module->name
           : lookup == APP_AWAITED ? "awaited"
                                   : "freed";
}

TEST(a_method_that_was_read_after_its_unloading_does_not_name_the_next)
{
    find_name(0, 5);
    answer_name(2, 6, "old");
    assert_string_equal(find_name(0, 5), "freed");
    assert_string_equal(find_name(10, 6), "awaited");
    answer_name(11, 6, "new");
    assert_string_equal(find_name(10, 6), "new");
    assert_string_equal(find_name(60000, 6), "new");
}

TEST(a_process_that_takes_too_much_costs_only_its_own_names)
{
    find(0, 5);
    answer(1, 5, 5, 77);
    struct app_process *greedy[3];
    for (size_t i = 0; i < LENGTH(greedy); i++) {
        greedy[i] = app_process_new(&functions, &process->place);
        const struct app_function *function;
        struct app_moment sample = moment(0, 5);
        for (uint64_t number = 1; number < 1 << 20; number++)
            app_names_find(&greedy[i]->names, &(struct app_frame){.fingerprint = number}, &sample,
                           &function);
        assert_true(app_cache_is_full(&greedy[i]->cache));
    }
    assert_true(functions.cached_bytes < APP_CACHES_LARGEST);
    assert_false(app_cache_is_full(&process->cache));
    app_process_tidy(process, base);
    assert_true(functions.cached_bytes <= APP_CACHES_TIDY);
    assert_int_equal(find(0, 5), 77);
    for (size_t i = 0; i < LENGTH(greedy); i++)
        app_process_free(greedy[i]);
}

TEST(a_sample_between_two_looks_may_be_in_any_epoch_between_them)
{
    struct epoch_log log = {0};
    epoch_log_add(&log, (uint64_t[EPOCHS]){5}, 10, 12);
    epoch_log_add(&log, (uint64_t[EPOCHS]){5}, 20, 22);
    epoch_log_add(&log, (uint64_t[EPOCHS]){8}, 30, 32);
    static const struct {
        int64_t time;
        enum epoch_lookup lookup;
        struct epoch_range epochs;
    } cases[] = {{11, EPOCHS_TOO_EARLY},
                 {15, EPOCHS_FOUND, {5, 5}},
                 {21, EPOCHS_FOUND, {5, 8}},
                 {31, EPOCHS_TOO_LATE, {5, UINT64_MAX}},
                 {40, EPOCHS_TOO_LATE, {8, UINT64_MAX}}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct app_moment sample = {cases[i].time};
        assert_int_equal(epoch_log_find(&log, &sample), cases[i].lookup);
        assert_memory_equal(sample.epochs, &cases[i].epochs, sizeof(cases[i].epochs));
    }
}

#ifdef __x86_64__
TEST(each_instruction_of_a_prologue_and_an_epilogue_has_its_frame)
{
    /* push rbp; sub rsp, 32; nop; add rsp, 32; pop rbp; pop r13; jmp r13 */
    static const uint8_t bytes[] = {0x55, 0x48, 0x83, 0xec, 0x20, 0x90, 0x48, 0x83,
                                    0xc4, 0x20, 0x5d, 0x41, 0x5d, 0x41, 0xff, 0xe5};
    static const struct compiled_rule expected[] = {{0, {8}},
                                                    {1, {16, .saves_fp = true}},
                                                    {5, {48, .saves_fp = true}},
                                                    {10, {16, .saves_fp = true}},
                                                    {11, {8}},
                                                    {13, {0, .pc_register = 13 + 1}}};
    CLEANUP(compiled_release) struct compiled_code code = {0};
    struct follower follower = {cursor_over(bytes, sizeof(bytes))};
    follower_run(&follower, 0, FRAME_AT_ENTRY_RULE, NULL);
    follower_finish(&follower, FRAME_AT_ENTRY_RULE, &code);
    assert_int_equal(code.rules.len, LENGTH(expected) + 1);
    assert_memory_equal(code.rules.at, expected, sizeof(expected));
}
#endif

#define COMPILED_TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        COMPILED_TEST(code_is_read_once_in_an_epoch),
        COMPILED_TEST(a_method_that_was_read_after_its_unloading_does_not_name_the_next),
        COMPILED_TEST(code_that_is_first_read_in_a_later_epoch_is_not_the_samples),
        COMPILED_TEST(code_that_is_read_as_an_epoch_ends_is_sure_in_neither),
        COMPILED_TEST(code_that_is_the_same_before_and_after_was_there_between),
        COMPILED_TEST(code_that_has_been_replaced_gives_neither_name_to_a_sample_between),
        COMPILED_TEST(code_that_was_only_guessed_at_is_read_again_for_a_later_sample),
        COMPILED_TEST(a_process_that_takes_too_much_costs_only_its_own_names),
        COMPILED_TEST(a_sample_between_two_looks_may_be_in_any_epoch_between_them),
#ifdef __x86_64__
        COMPILED_TEST(each_instruction_of_a_prologue_and_an_epilogue_has_its_frame),
#endif
    };
    return cmocka_run_group_tests_name("compiled", tests, NULL, NULL);
}
