#include "pmcctl/commands/top/top_screen.h"

#include <curses.h>
#include <locale.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/name.h"
#include "base/text.h"
#include "pmcctl/print/summary.h"

enum { HEAD = 4, FOOT = 1, MODULE_WIDTH = 20, NARROWEST_WITH_MODULES = 70, ESCAPE_DELAY_MS = 50 };

static SCREEN *screen;

int top_screen_open(struct error *error)
{
    if (screen)
        return 0;
    setlocale(LC_CTYPE, TEXT_LOCALE);
    if (!(screen = newterm(NULL, stdout, stdin)))
        return fail(error, ENOTSUP,
                    "the terminal '%s' is unknown" CURE "set TERM, or use 'pmcctl report'",
                    getenv("TERM") ?: "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    return 0;
}

void top_screen_close(void)
{
    if (!screen)
        return;
    endwin();
    delscreen(TAKE(screen));
}

size_t top_screen_page(void)
{
    return MAX(LINES - HEAD - FOOT, 1);
}

/* Cut at the screen's edge, so that nothing wraps. */
__attribute__((format(printf, 3, 4))) static void draw_line(int y, attr_t look, const char *format,
                                                            ...)
{
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    AUTO_FREE char *clean = text_clean(text);
    mvaddnstr(y, 0, clean, (int)text_head(clean, COLS));
    mvchgat(y, 0, -1, look, 0, NULL);
}

/* A new string: the column with its padding, or nothing on a narrow screen. */
static char *module_column(const char *module, bool is_path)
{
    AUTO_FREE char *shorter = (is_path ? name_shorten_path : name_shorten)(module, MODULE_WIDTH);
    return COLS < NARROWEST_WITH_MODULES
               ? mem_strdup("")
               : mem_printf("%s%*s ", shorter, (int)(MODULE_WIDTH - text_width(shorter)), "");
}

static void draw_head(const struct top_view *view, const struct top_state *state)
{
    const Pmcd__Summary *summary = view->answer.summary;
    if (summary) {
        draw_line(
            0, A_BOLD, "Recording %lld: %.*s, %s%s%s", (long long)summary->recording->id,
            (int)text_head(summary->recording->target, 30), summary->recording->target,
            state->window_ns ? "the last " : "",
            (state->window_ns ? units_duration(state->window_ns) : summary_span(summary)).text,
            state->is_paused                                    ? " [paused]"
            : strcmp(summary->recording->state, "running") == 0 ? ""
                                                                : " [not running]");
        AUTO_FREE char *totals = describe_totals(summary);
        draw_line(1, A_NORMAL, "%s", totals);
    }
    AUTO_FREE char *function = name_shorten(view->function ?: "", MAX(COLS - 48, 16));
    draw_line(2, A_NORMAL, "%s%s%s%s%s%s%s",
              view->level == TOP_PROCESSES   ? "Processes"
              : view->level == TOP_FUNCTIONS ? "Functions"
                                             : "Callers of ",
              function, view->process ? " in " : "", view->process ?: "",
              *view->filter ? ", with '" : "", view->filter, *view->filter ? "'" : "");
    const char *marks[ORDERS] = {" ", " ", " "};
    marks[view->order] = "*";
    AUTO_FREE char *module = module_column("MODULE", false);
    if (view->level == TOP_PROCESSES)
        draw_line(3, A_REVERSE, "%sSHARE       PID %sPROCESS",
                  view->order == ORDER_NAME ? " " : "*", marks[ORDER_NAME]);
    else if (view->level == TOP_FUNCTIONS)
        draw_line(3, A_REVERSE, " %sSELF  %sTOTAL  %s%sFUNCTION", marks[ORDER_SELF],
                  marks[ORDER_TOTAL], module, marks[ORDER_NAME]);
    else
        draw_line(3, A_REVERSE, " TOTAL  FUNCTION, AND BELOW IT ITS CALLERS");
}

static void draw_row(const struct top_view *view, size_t at, int y)
{
    const struct top_row *row = &view->rows.at[at];
    double whole = (double)MAX(view->answer.summary->total, 1) / 100;
    AUTO_FREE char *module = module_column(row->module, *row->language);
    AUTO_FREE char *lead =
        view->level == TOP_PROCESSES
            ? mem_printf("%5.1f%%  %8lld  ", (double)row->self / whole, (long long)row->pid)
        : view->level == TOP_FUNCTIONS
            ? mem_printf("%5.1f%%  %5.1f%%  %s ", (double)row->self / whole,
                         (double)row->total / whole, module)
            : mem_printf("%5.1f%%  ", (double)row->total / whole);
    size_t room = MAX(COLS - (int)text_width(lead), 8);
    AUTO_FREE char *name = view->level == TOP_CALLERS
                               ? branches_label(&view->answer, &view->branches, row->number, room)
                               : name_shorten(row->name, room);
    draw_line(y, at == view->cursor ? A_STANDOUT : A_NORMAL, "%s%s", lead, name);
}

static const char *why_empty(const struct top_view *view)
{
    const Pmcd__Summary *summary = view->answer.summary;
    static struct error_sentence trouble;
    if (!summary) {
        trouble = error_sentence(&view->trouble);
        return trouble.text;
    }
    if (summary->samples)
        return "No row has that in its name; Esc clears the filter.";
    if (summary->recording->samples)
        return "None of the recording's samples is in this time and passes the filter.";
    return strcmp(summary->recording->state, "running") == 0 ? "No samples yet."
                                                             : "The recording has no samples.";
}

/* The length of the text's first line, which ends between two words if it can. */
static size_t first_line(const char *text)
{
    size_t length = text_head(text, MAX(COLS, 2));
    const char *space = text[length] ? memrchr(text, ' ', length) : NULL;
    return space ? (size_t)(space + 1 - text) : length;
}

/*
 * Draws the latest notices above the keys, whole since each ends with its cure, as far as a third
 * of the page allows. Returns how many lines they took.
 */
static size_t draw_notices(const Pmcd__Recording *recording)
{
    size_t used = 0, most = (top_screen_page() + 1) / 3;
    for (size_t i = recording->n_notices; i-- && used < most;) {
        AUTO_FREE char *note = mem_printf("Note: %s", recording->notices[i]);
        size_t lines = 0;
        for (const char *at = note; *at && lines <= most; at += first_line(at))
            lines++;
        if (used && used + lines > most)
            break;
        lines = MIN(lines, most);
        used += lines;
        const char *at = note;
        for (size_t line = 0; line < lines; line++, at += first_line(at))
            draw_line(LINES - FOOT - (int)(used - line), A_NORMAL, "%.*s", (int)first_line(at), at);
    }
    return used;
}

void top_screen_draw_wait(int64_t waited_ns, const struct top_state *state)
{
    move(LINES - 1, 0);
    clrtoeol();
    draw_line(LINES - 1, A_STANDOUT,
              "Waiting for the daemon, which has not answered for %llds; %s quits",
              (long long)(waited_ns / SECOND), state->is_typing ? "Ctrl-C" : "q");
    refresh();
}

void top_screen_draw(struct top_view *view, const struct top_state *state)
{
    erase();
    size_t page = top_screen_page() -
                  (view->answer.summary ? draw_notices(view->answer.summary->recording) : 0);
    view->first_shown =
        MAX(MIN(view->first_shown, view->cursor), view->cursor + 1 - MIN(view->cursor + 1, page));
    draw_head(view, state);
    for (size_t i = 0; i < page && view->first_shown + i < view->rows.len; i++)
        draw_row(view, view->first_shown + i, HEAD + (int)i);
    if (!view->rows.len)
        draw_line(HEAD + 1, A_NORMAL, "%s", why_empty(view));
    if (state->is_typing)
        draw_line(LINES - 1, A_BOLD, "Filter: %s_", view->filter);
    else
        draw_line(LINES - 1, A_DIM,
                  "Enter open  Esc back  f functions  s sort  / filter  +- time  p pause  q quit");
    refresh();
}
