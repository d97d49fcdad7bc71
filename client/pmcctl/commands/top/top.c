/* The recording behind 'pmcctl top', its keys and its loop. */
#include <curses.h>
#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "base/name.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/commands/top/top_wait.h"
#include "pmcctl/session/heap_library.h"
#include "pmcctl/session/session.h"

enum { USUAL_HZ = 499, MOST_VIEWS = 32, ESCAPE = 27, DELETE = 127 };
/* Some events come only along with another. */
static char *recorded_event(char *shown)
{
    return text_equal(shown, SCHEMA_WAKERS)  ? SCHEMA_OFF_CPU
           : text_equal(shown, SCHEMA_INUSE) ? SCHEMA_ALLOC
                                             : shown;
}

static const int64_t usual_window = 10 * SECOND, refresh_interval = SECOND;

struct top {
    struct options *options;
    struct source source;
    char id[24];
    bool is_temporary;
    bool is_borrowed; /* it was found running, and its owner may end it at any time */
    struct top_state state;
    struct top_view views[MOST_VIEWS], *view;
    int64_t until_ns;   /* where a pause holds it */
    int64_t stopped_ns; /* likewise, once the recording has ended */
    int64_t next_fetch;
};

static int find_running(struct top *top, struct error *error)
{
    AUTO_ANSWER answer = {0};
    TRY(answer_fetch(&answer, &top->source, WIRE_REQUEST(STATUS, status, WIRE_EMPTY), error));
    const Pmcd__Filter *filter = &top->options->filter;
    AUTO_BUFFER of_pids = {0}; /* as the daemon describes such a target */
    for (size_t i = 0; i < filter->n_pids; i++)
        buffer_printf(&of_pids, i ? ",%u" : "pid %u", filter->pids[i]);
    bool has_exact = false;
    for (size_t i = 0; i < answer.status->n_running; i++) {
        const Pmcd__Recording *recording = answer.status->running[i];
        bool has_event = !*top->options->filter.event;
        for (size_t event = 0; event < recording->n_events; event++)
            has_event |=
                text_equal(recording->events[event], recorded_event(top->options->filter.event));
        bool is_exact = text_equal(recording->target, of_pids.at);
        if (!has_event || recording->temporary || !text_equal(recording->kind, "record") ||
            !text_equal(recording->state, "running") ||
            !(is_exact || (!has_exact && text_equal(recording->target, "system"))))
            continue;
        snprintf(top->id, sizeof(top->id), "%lld", (long long)recording->id);
        top->is_borrowed = true;
        has_exact = is_exact;
    }
    return 0;
}

static int start_temporary(struct top *top, struct error *error)
{
    Pmcd__Filter *filter = &top->options->filter;
    Pmcd__Label label = PMCD__LABEL__INIT, *labels = &label;
    label.key = "temporary";
    label.value = "top";
    Pmcd__Start start = top->options->start;
    if (!top->options->target_flag && filter->n_pids) {
        start.target = PMCD__START__TARGET__PROCESSES;
        WIRE_LEND(start, ids, top->options->pids);
    } else if (!top->options->target_flag && filter->n_under) {
        start.target = PMCD__START__TARGET__UNDER;
        WIRE_LEND(start, ids, top->options->under);
    }
    char *event = recorded_event(filter->event);
    start.events = &event;
    start.n_events = *event != '\0';
    AUTO_FREE char *heap_library = NULL;
    TRY(heap_library_find(&start, false, &heap_library, error));
    start.heap_library = heap_library ?: "";
    start.frequency = start.frequency ?: USUAL_HZ;
    start.skip_idle = start.temporary = true;
    start.labels = &labels;
    start.n_labels = 1;
    AUTO_ANSWER answer = {0};
    int result = answer_fetch(&answer, &top->source, WIRE_REQUEST(START, start, &start), error);
    if (result == -EACCES && start.target == PMCD__START__TARGET__SYSTEM)
        return error_add_cure(error, "'pmcctl top --pid PID' shows one of your own");
    TRY(result);
    snprintf(top->id, sizeof(top->id), "%lld", (long long)answer.recording->id);
    top->is_temporary = true;
    return session_check_capture(&start, answer.recording, error);
}

static int choose_recording(struct top *top, struct error *error)
{
    const struct options *options = top->options;
    TRY(source_find(&top->source, options, error));
    bool is_named = options->operand_count || options->db_path || options->filter.n_labels;
    if (is_named && options->target_flag)
        return fail_usage(error, "with a name or a user, top makes a recording of its own" CURE
                                 "in another, use --comm or --service");
    if (is_named)
        return top->source.is_connected ? 0 : source_open_file(&top->source, error);
    if (!top->source.is_connected)
        TRY(source_start_scratch_daemon(&top->source, error));
    else if (!options->target_flag && !options->start.frequency && !options->start.capture &&
             !options->start.no_runtime_frames)
        TRY(find_running(top, error));
    return *top->id ? 0 : start_temporary(top, error);
}

static void top_release(struct top *top)
{
    top_screen_close();
    top_wait_leave();
    for (size_t i = 0; i < MOST_VIEWS; i++)
        top_view_release(&top->views[i]);
    Pmcd__Stop stop = PMCD__STOP__INIT;
    Pmcd__Delete removal = PMCD__DELETE__INIT;
    stop.recording = removal.recording = top->id;
    struct error ignored;
    /* The daemon would delete it by itself, but only after we have gone. */
    if (top->is_temporary) {
        source_call(&top->source, WIRE_REQUEST(STOP, stop, &stop), NULL, &ignored);
        source_call(&top->source, WIRE_REQUEST(REMOVE, remove, &removal), NULL, &ignored);
    }
    if (top_wait_gave_up() && top->source.scratch && top->source.private_daemon)
        kill(top->source.private_daemon, SIGKILL);
    source_close(&top->source);
}

/* Returns whether another recording has taken the place of a borrowed one that ended or went. */
static bool replace_borrowed(struct top *top)
{
    const Pmcd__Summary *summary = top->view->answer.summary;
    bool is_over = summary ? summary->recording->stopped_ns : top->view->trouble.code == -ENOENT;
    if (!top->is_borrowed || !is_over || top->state.is_paused)
        return false;
    top->is_borrowed = false;
    /* If its target has ended too, what it holds is all that there is to show. */
    struct error ignored;
    return find_running(top, &ignored) == 0 &&
           (top->is_borrowed || start_temporary(top, &ignored) == 0);
}

static void fetch(struct top *top)
{
    Pmcd__Filter filter = top->options->filter;
    filter.recording = *top->id ? top->id : filter.recording;
    if (top->state.is_paused && !filter.until_is_offset)
        filter.until_ns = MIN(filter.until_ns ?: INT64_MAX, top->until_ns);
    if (top->state.window_ns)
        filter.since_ns = MIN(filter.until_ns ?: clock_unix(), top->stopped_ns ?: INT64_MAX) -
                          top->state.window_ns;
    int64_t began = clock_monotonic();
    top_view_fetch(top->view, &top->source, filter);
    if (replace_borrowed(top))
        top_view_fetch(top->view, &top->source, filter);
    const Pmcd__Summary *summary = top->view->answer.summary;
    top->stopped_ns = summary ? summary->recording->stopped_ns : top->stopped_ns;
    bool is_live = !top->state.is_paused && !top->stopped_ns;
    /* However large the window, it does not keep a core busy. */
    top->next_fetch = is_live ? began + MAX(refresh_interval, 10 * (clock_monotonic() - began)) : 0;
}

static void open_view(struct top *top, const struct top_row *row)
{
    const struct top_view *from = top->view;
    if (from == &top->views[MOST_VIEWS - 1])
        return;
    bool is_process = row && from->level == TOP_PROCESSES;
    *++top->view = (struct top_view){
        .level = row && !is_process ? TOP_CALLERS : TOP_FUNCTIONS,
        .pid = is_process ? (uint32_t)row->pid : from->pid,
        .has_pid = is_process || (row && from->has_pid),
        .process = is_process ? mem_printf("%s (%lld)", row->name, (long long)row->pid)
                              : mem_strdup(row ? from->process : NULL),
        .function = row && !is_process
                        ? name_with_file(row->name, row->module, row->language, SIZE_MAX)
                        : NULL};
    fetch(top);
}

static void type(struct top *top, int key)
{
    char *filter = top->view->filter;
    size_t length = strlen(filter);
    top->state.is_typing = key != '\n' && key != KEY_ENTER && key != ESCAPE;
    if (key == ESCAPE)
        length = 0;
    else if (key == KEY_BACKSPACE || key == DELETE || key == '\b')
        while (length && (filter[--length] & 0xc0) == 0x80) {
        }
    else if (key >= ' ' && key <= UINT8_MAX && length + 1 < TOP_LONGEST_FILTER)
        filter[length++] = (char)key;
    filter[length] = '\0';
    top->view->cursor = 0;
    top->view->has_moved = false;
    top_view_arrange(top->view);
}

static void move_cursor(struct top_view *view, int key)
{
    ssize_t page = (ssize_t)top_screen_page(), all = (ssize_t)view->rows.len;
    ssize_t step = key == KEY_DOWN || key == 'j' ? 1
                   : key == KEY_UP || key == 'k' ? -1
                   : key == KEY_NPAGE            ? page
                   : key == KEY_PPAGE            ? -page
                   : key == KEY_END              ? all
                   : key == KEY_HOME             ? -all
                                                 : 0;
    view->cursor = MAX(MIN((ssize_t)view->cursor + step, all - 1), 0);
    view->has_moved |= step != 0;
}

static void go_back(struct top *top)
{
    if (*top->view->filter) {
        type(top, ESCAPE);
    } else if (top->view > top->views) {
        top_view_release(top->view--);
        fetch(top);
    }
}

static void obey(struct top *top, int key)
{
    struct top_view *view = top->view;
    struct top_state *state = &top->state;
    if (key == 'q') {
        top_wait_quit();
    } else if ((key == '\n' || key == KEY_ENTER || key == KEY_RIGHT) && view->rows.len) {
        view->has_moved = true;
        open_view(top, &view->rows.at[view->cursor]);
    } else if (key == ESCAPE || key == KEY_LEFT || key == KEY_BACKSPACE || key == DELETE) {
        go_back(top);
    } else if (key == 'f') {
        open_view(top, NULL);
    } else if (key == 's') {
        view->order =
            (view->order + (view->level == TOP_PROCESSES && view->order == ORDER_SELF ? 2 : 1)) %
            ORDERS;
        view->cursor = view->has_moved = 0;
        top_view_arrange(view);
    } else if (key == '/') {
        state->is_typing = true;
    } else if (key == 'p' || key == ' ') {
        state->is_paused = !state->is_paused;
        top->until_ns = clock_unix();
        top->next_fetch = !state->is_paused;
    } else if ((key == '+' || key == '=' || key == '-') && state->window_ns) {
        state->window_ns =
            MIN(MAX(key == '-' ? state->window_ns / 2 : state->window_ns * 2, usual_window / 4),
                usual_window << 10);
        fetch(top);
    } else {
        move_cursor(view, key);
    }
}

static bool is_fatal(const struct error *trouble)
{
    return trouble->code == -ECONNRESET || trouble->code == -EPROTO;
}

static int watch(struct top *top, struct error *error)
{
    while (!top_wait_must_end() && !is_fatal(&top->view->trouble)) {
        for (int key; !top_wait_must_end() && (key = getch()) != ERR;)
            (top->state.is_typing ? type : obey)(top, key);
        if (top_wait_must_end())
            break;
        top_screen_draw(top->view, &top->state);
        struct pollfd keys = {STDIN_FILENO, POLLIN, 0};
        /* A signal just before this would otherwise wait for a key. */
        poll(&keys, 1,
             clock_timeout_ms(
                 MIN(top->next_fetch ?: INT64_MAX, clock_monotonic() + refresh_interval)));
        if (keys.revents & (POLLHUP | POLLERR))
            break;
        if (!keys.revents && !top_wait_must_end() && top->next_fetch &&
            clock_monotonic() >= top->next_fetch)
            fetch(top);
    }
    *error = top->view->trouble;
    return is_fatal(error) ? error->code : 0;
}

static int run(struct top *top, struct error *error)
{
    TRY(choose_recording(top, error));
    top->state.window_ns =
        top->options->filter.since_ns || top->options->filter.until_ns ? 0 : usual_window;
    fetch(top);
    if (top->view->trouble.code) {
        *error = top->view->trouble;
        return error->code;
    }
    const Pmcd__Recording *recording = top->view->answer.summary->recording;
    if (strcmp(recording->kind, "stat") == 0)
        return fail(error, EINVAL,
                    "recording %lld has counts, not samples" CURE "see them with 'pmcctl report'",
                    (long long)recording->id);
    snprintf(top->id, sizeof(top->id), "%lld", (long long)recording->id);
    if (strcmp(recording->state, "running") != 0) {
        top->state.window_ns = 0;
        fetch(top);
    }
    TRY(top_screen_open(error));
    return watch(top, error);
}

int command_top(struct options *options, struct error *error)
{
    if (options->json || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail_usage(error, "top needs a terminal" CURE
                                 "for a script, use 'pmcctl report --since 10s --json'");
    CLEANUP(top_release) struct top top = {options, .view = top.views};
    top_wait_begin(&top.state);
    int result = run(&top, error);
    return top_wait_must_end() ? top_wait_status() : result;
}
