/* Where every thread is now: a temporary recording that takes one sample of each. */
#include "base/clock.h"
#include "base/log.h"
#include "base/name.h"
#include "format/schema.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/session/session.h"

enum { MOST_NAMED = 6, USUAL_NAME = 100 };

/* The rows of one stack: its threads, and then its frames. */
struct stack {
    const Pmcd__Row *const *threads, *const *frames, *const *end;
};

static bool next_stack(const struct answer *answer, struct stack *stack)
{
    const Pmcd__Row *const *row = stack->end ?: answer->rows.at, *const *end = answer->rows.at +
                                                                               answer->rows.len;
    if (row == end)
        return false;
    int64_t number = answer_integer(answer, *row, "stack");
    stack->threads = stack->frames = row;
    for (; row < end && answer_integer(answer, *row, "stack") == number; row++)
        stack->frames += answer_value(answer, *row, "tid") != NULL;
    stack->end = row;
    return true;
}

static void put_texts(json_object *object, const struct answer *answer, const Pmcd__Row *row,
                      const char *const *columns)
{
    for (; *columns; columns++) {
        AUTO_FREE char *text = answer_text(answer, row, *columns);
        json_put_text(object, *columns, text);
    }
}

static json_object *json_of_stack(const struct answer *answer, struct stack stack)
{
    json_object *object = json_object_new_object(), *threads = json_object_new_array(),
                *frames = json_object_new_array();
    put_texts(object, answer, *stack.threads, (const char *[]){"state", NULL});
    json_object_object_add(
        object, "truncated",
        json_object_new_boolean(answer_integer(answer, *stack.threads, "truncated") != 0));
    for (const Pmcd__Row *const *row = stack.threads; row < stack.frames; row++) {
        json_object *thread = json_object_new_object();
        json_put_integer(thread, "pid", answer_integer(answer, *row, "pid"));
        json_put_integer(thread, "tid", answer_integer(answer, *row, "tid"));
        put_texts(thread, answer, *row, (const char *[]){"comm", NULL});
        json_object_array_add(threads, thread);
    }
    for (const Pmcd__Row *const *row = stack.frames; row < stack.end; row++) {
        json_object *frame = json_object_new_object();
        put_texts(frame, answer, *row,
                  (const char *[]){"function", "module", "file", "language", NULL});
        int64_t line = answer_integer(answer, *row, "line");
        json_object_object_add(frame, "line", line ? json_object_new_int64(line) : NULL);
        json_object_object_add(
            frame, "kernel", json_object_new_boolean(answer_integer(answer, *row, "kernel") != 0));
        json_object_array_add(frames, frame);
    }
    json_object_object_add(object, "threads", threads);
    json_object_object_add(object, "frames", frames);
    return object;
}

static void print_threads(const struct answer *answer, struct stack stack, bool names_all)
{
    size_t count = stack.frames - stack.threads, named = names_all ? count : MIN(count, MOST_NAMED);
    AUTO_FREE char *state = answer_text(answer, *stack.threads, "state");
    AUTO_BUFFER line = {0};
    buffer_printf(&line, "%s thread%s, %s:", units_count((int64_t)count).text,
                  count == 1 ? "" : "s", state);
    for (size_t i = 0; i < named; i++) {
        AUTO_FREE char *comm = answer_text(answer, stack.threads[i], "comm");
        buffer_printf(&line, "%s %s %lld", i ? "," : "", comm,
                      (long long)answer_integer(answer, stack.threads[i], "tid"));
    }
    if (named < count)
        buffer_printf(&line, " and %zu more", count - named);
    print_line("%s", line.at);
}

static void print_frame(const struct answer *answer, const Pmcd__Row *row, bool is_wide)
{
    AUTO_FREE char *function = answer_text(answer, row, "function"),
                   *name = name_shorten(function, is_wide ? SIZE_MAX : USUAL_NAME),
                   *file = answer_text(answer, row, "file"),
                   *module = answer_text(answer, row, "module");
    if (*file && answer_value(answer, row, "line"))
        print_line("    %s  %s:%lld", name, is_wide ? file : text_basename(file),
                   (long long)answer_integer(answer, row, "line"));
    else
        print_line("    %s  (%s)", name, module);
}

static void print_stack(const struct answer *answer, struct stack stack,
                        const struct options *options)
{
    print_threads(answer, stack, options->wide);
    /* A thread of the kernel's own has no others. */
    bool shows_kernel = options->shows_kernel || (stack.frames < stack.end &&
                                                  answer_integer(answer, stack.end[-1], "kernel"));
    for (const Pmcd__Row *const *row = stack.frames; row < stack.end; row++)
        if (shows_kernel || !answer_integer(answer, *row, "kernel"))
            print_frame(answer, *row, options->wide);
    if (answer_integer(answer, *stack.threads, "truncated"))
        puts("    [truncated]");
}

static int show(struct session *session, const Pmcd__Recording *recording, struct error *error)
{
    const struct options *options = session->options;
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter.recording = session->id;
    filter.frames = options->filter.frames;
    AUTO_ANSWER answer = {0};
    TRY(answer_fetch(&answer, &session->source, WIRE_REQUEST(STACKS, stacks, &filter), error));
    if (recording->lost || !answer.rows.len)
        log_line(answer.rows.len ? "some threads may be missing, since samples were lost"
                                 : "the target has no thread to show");
    json_object *stacks = options->json ? json_object_new_array() : NULL;
    for (struct stack stack = {0}; next_stack(&answer, &stack);) {
        if (!stacks && stack.threads != answer.rows.at)
            putchar('\n');
        if (stacks)
            json_object_array_add(stacks, json_of_stack(&answer, stack));
        else
            print_stack(&answer, stack, options);
    }
    if (stacks) {
        json_object *object = json_object_new_object();
        json_put_integer(object, "time_ns", recording->started_ns);
        json_object_object_add(object, "stacks", stacks);
        json_print(object);
    }
    return 0;
}

static int ignore_progress(struct session *session, const Pmcd__Recording *recording,
                           struct error *error)
{
    (void)session, (void)recording, (void)error;
    return 0;
}

int command_stacks(struct options *options, struct error *error)
{
    if (!options->target_flag)
        return fail_usage(error,
                          "name whose threads: -p PID or NAME, --under PID, -t TID, -u USER, "
                          "-G CGROUP, or -a for all");
    char *event = SCHEMA_STACKS;
    options->start.events = &event;
    options->start.n_events = 1;
    options->start.temporary = true;
    options->start.duration_ns = 10 * SECOND; /* it ends by itself long before */
    struct session session = {.options = options, .on_progress = ignore_progress, .on_end = show};
    return session_run(&session, error);
}
