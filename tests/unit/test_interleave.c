/* The order of application frames among native ones, at the moments that a real run seldom meets.
 */
#include "unit/support.h"

#include "pipeline/interleave.h"

enum { LOOP = 100, COLLECTOR = 200, STACK = 0x7000, FRAME_BYTES = 0x100 };

/*
 * Both stacks are given from the leaf. In the native one, 'L' is the runtime's loop, 'G' its
 * collector, 'r' any other of its functions, 'x' a library's and 'k' the kernel's. In the
 * application's, a letter is a frame, '|' ends a run, a digit ends one that is in that native
 * frame, '/' ends a call and '!' the native stack. A final '~' says that a stack is cut.
 */
static void assert_merged(const char *native, const char *app, const char *expected)
{
    CLEANUP(module_unrefp) struct module *runtime = module_new(MODULE_FILE, "runtime", -1);
    CLEANUP(module_unrefp) struct module *library = module_new(MODULE_FILE, "library", -1);
    CLEANUP(module_unrefp) struct module *function = module_new_named(MODULE_APP_FUNCTION, "", "");
    runtime->file.runtime = NEW(struct runtime_description);
    runtime->file.runtime->loops[1] = (struct offset_range){LOOP, LOOP + 1};
    runtime->file.runtime->collectors[0] = (struct offset_range){COLLECTOR, COLLECTOR + 1};

    AUTO_FREE struct trace *trace = NEW(struct trace);
    for (; *native && *native != '~'; native++, trace->count++) {
        trace->frames[trace->count] = (struct code_address){*native == 'k'   ? module_kernel()
                                                            : *native == 'x' ? library
                                                                             : runtime,
                                                            *native == 'L'   ? LOOP
                                                            : *native == 'G' ? COLLECTOR
                                                                             : 0};
        trace->tops[trace->count] = STACK + (trace->count + 1) * FRAME_BYTES;
    }
    trace->cut = *native ? CUT_STACK_COPY : CUT_NONE;

    CLEANUP(interleaving_release)
    struct interleaving work = {.runtime = runtime, .sp = STACK, .collecting = {function, '*'}};
    for (; *app && *app != '~'; app++) {
        if (*app >= 'A' && *app <= 'Z')
            vec_add(&work.steps, {APP_CODE, .at = {function, *app}});
        else if (*app >= '0' && *app <= '9')
            vec_add(&work.steps,
                    {APP_END_OF_RUN, .stack_address = STACK + (*app - '0') * FRAME_BYTES});
        else
            vec_add(&work.steps, {*app == '|'   ? APP_END_OF_RUN
                                  : *app == '/' ? APP_END_OF_CALL
                                                : APP_END_OF_STACK});
    }
    work.cut = *app ? CUT_APP_FRAMES : CUT_NONE;
    interleave(&work, trace);

    AUTO_BUFFER text = {0};
    for (const struct code_address *at = trace->frames; at < trace->frames + trace->count; at++)
        buffer_printf(&text, "%c",
                      at->module == function  ? (char)at->offset
                      : at->module == library ? 'x'
                      : at->module != runtime ? 'k'
                      : at->offset == LOOP    ? 'L'
                      : at->offset            ? 'G'
                                              : 'r');
    buffer_add_text(&text, trace->cut ? "~" : "");
    assert_string_equal(text.at, expected);
}

static void each_run_lies_just_outside_the_frame_that_runs_it(void **state)
{
    (void)state;
    assert_merged("kxrLrxLrx", "AB|C|", "kxrLABrxLCrx");
    assert_merged("xrrrxrrx", "AB2C5", "xrrABrxrCrx");
    assert_merged("rGrLrx", "A|", "rG*rLArx");
}

static void a_run_that_begins_or_ends_moves_no_other(void **state)
{
    (void)state;
    assert_merged("LrxLrx", "B|", "LrxLBrx");
    assert_merged("rrxLrx", "A|B|", "rArxLBrx");
}

static void a_call_from_native_code_lies_inside_its_caller(void **state)
{
    (void)state;
    assert_merged("rrxrLrx", "A/BC|", "rArxrLBCrx");
}

static void a_cut_in_either_stack_invents_no_caller(void **state)
{
    (void)state;
    assert_merged("rLrx~", "A|B|C|", "rLArxBC~");
    assert_merged("rLrxLrx", "A|~", "rLA~");
    assert_merged("rLrx", "~", "rLrx~");
}

static void a_fiber_has_its_callers_beyond_its_own_stack(void **state)
{
    (void)state;
    assert_merged("Lrr", "A|!BC|D|", "LArrBCD");
}

static void a_thread_outside_the_runtime_gets_no_frames(void **state)
{
    (void)state;
    assert_merged("kxx", "A|", "kxx");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_run_lies_just_outside_the_frame_that_runs_it),
        cmocka_unit_test(a_run_that_begins_or_ends_moves_no_other),
        cmocka_unit_test(a_call_from_native_code_lies_inside_its_caller),
        cmocka_unit_test(a_cut_in_either_stack_invents_no_caller),
        cmocka_unit_test(a_fiber_has_its_callers_beyond_its_own_stack),
        cmocka_unit_test(a_thread_outside_the_runtime_gets_no_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
