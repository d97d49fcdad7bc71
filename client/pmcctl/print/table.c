#include "pmcctl/print/table.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/name.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/summary.h"

enum {
    BESIDE_MODULE = 60,
    NARROWEST_MODULE = 10,
    WIDEST_PATH = 40,
    WIDEST_CALLEE = 28,
    BAR_WIDTH = 20
};

/* The key that has the last column: the code, or else the last that was named. */
static Pmcd__Report__By last_key(const struct grouping *grouping)
{
    Pmcd__Report__By last = grouping->keys[0];
    for (size_t i = 1; i < grouping->count && !grouping_key_is_code(last); i++)
        last = grouping->keys[i] == PMCD__REPORT__BY__TIME ? last : grouping->keys[i];
    return last;
}

static void add_heading(struct grid *grid, Pmcd__Report__By key)
{
    struct short_text name = grouping_key_name(key);
    for (char *letter = name.text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    grid_add_column(grid, name.text, false);
}

/* The time of day, and what --since takes for it. */
static void add_time(struct grid *grid, const struct answer *answer, const Pmcd__Row *row)
{
    const Pmcd__Summary *summary = answer->summary;
    int64_t time_ns = MAX(answer_integer(answer, row, "time_ns"), summary->since_ns);
    bool has_days = summary->until_ns - summary->since_ns > DAY / 2;
    grid_add(grid, "%s", units_time(time_ns).text + (has_days ? 0 : strlen("2030-01-31 ")));
    grid_add(grid, "+%s", units_duration(time_ns - summary->recording->started_ns).text);
}

static void fill_steps(struct grid *grid, const struct answer *answer)
{
    const Pmcd__Summary *summary = answer->summary;
    int64_t most = 1;
    vec_each(row, &answer->rows)
        most = MAX(most, answer_integer(answer, *row, "self"));
    grid_add_columns(grid, "TIME >AFTER >WEIGHT >SHARE  >LED BY");
    vec_each(row, &answer->rows) {
        int64_t weight = answer_integer(answer, *row, "self");
        add_time(grid, answer, *row);
        grid_add(grid, "%s", weight ? describe_weight(summary, weight).text : "0");
        grid_add_share(grid, weight, summary->total);
        int length =
            weight > 0 ? MAX((int)(BAR_WIDTH * (double)weight / (double)most + 0.5), 1) : 0;
        grid_add(grid, "%.*s", length, "####################");
        if (weight)
            grid_add_share(grid, answer_integer(answer, *row, "leader_self"), weight);
        else
            grid_add(grid, "%s", "");
        grid_take(grid, answer_text(answer, *row, "leader"));
    }
}

static void fill_calls(struct grid *grid, const struct answer *answer)
{
    static const char *const times[] = {"self", "median_ns", "p99_ns", "worst_ns"};
    grid_add_columns(grid, ">SHARE >CALLS >ERRORS >TOTAL >MEDIAN >99% >WORST SYSCALL");
    vec_each(row, &answer->rows) {
        grid_add_share(grid, answer_integer(answer, *row, "self"), answer->summary->total);
        grid_add(grid, "%s", units_count(answer_integer(answer, *row, "samples")).text);
        grid_add(grid, "%s", units_count(answer_integer(answer, *row, "errors")).text);
        for (size_t i = 0; i < LENGTH(times); i++)
            grid_add(grid, "%s", units_duration(answer_integer(answer, *row, times[i])).text);
        grid_take(grid, answer_text(answer, *row, "name"));
    }
}

/* The heading of a column with each row's own weight, or NULL if its share says enough. */
static const char *weight_heading(const struct answer *answer)
{
    if (text_equal(answer->summary->unit, "bytes"))
        return ">BYTES";
    if (!answer_has_column(answer, "waits_in"))
        return NULL;
    return text_equal(answer->summary->event, SCHEMA_SYSCALL) ? ">TIME" : ">WAITED";
}

struct layout {
    const struct grouping *grouping;
    Pmcd__Report__By last;
    bool has_total, has_module, is_wide;
};

static bool has_own_column(const struct layout *layout, Pmcd__Report__By key)
{
    return key != layout->last && key != PMCD__REPORT__BY__TIME;
}

static bool has_host_column(const struct answer *answer, const struct layout *layout)
{
    return answer_has_column(answer, "host") &&
           !grouping_has(layout->grouping, PMCD__REPORT__BY__HOST);
}

static bool has_callee_column(const struct answer *answer, const struct layout *layout)
{
    return answer_has_column(answer, "waits_in") &&
           !grouping_has(layout->grouping, PMCD__REPORT__BY__SYSCALL);
}

static void add_headings(struct grid *grid, const struct answer *answer,
                         const struct layout *layout)
{
    if (answer_has_column(answer, "time_ns"))
        grid_add_columns(grid, "TIME >AFTER");
    grid_add_columns(grid, layout->has_total ? ">SELF >TOTAL" : ">SHARE");
    if (weight_heading(answer))
        grid_add_columns(grid, weight_heading(answer));
    grid_add_columns(grid, ">SAMPLES");
    if (answer_has_column(answer, "pid"))
        grid_add_columns(grid, answer_has_column(answer, "tid") ? ">PID >TID" : ">PID");
    if (has_host_column(answer, layout))
        grid_add_columns(grid, "HOST");
    for (size_t i = 0; i < layout->grouping->count; i++)
        if (has_own_column(layout, layout->grouping->keys[i]))
            add_heading(grid, layout->grouping->keys[i]);
    if (has_callee_column(answer, layout))
        grid_add_columns(grid, "IN");
    if (layout->has_module)
        grid_add_columns(grid, "MODULE");
    add_heading(grid, layout->last);
    if (layout->last == PMCD__REPORT__BY__LINE)
        grid_add_columns(grid, "FUNCTION");
}

static void add_module(struct grid *grid, const struct answer *answer, const Pmcd__Row *row,
                       bool is_wide)
{
    size_t width =
        grid->width ? MAX(grid->width, BESIDE_MODULE + NARROWEST_MODULE) - BESIDE_MODULE : SIZE_MAX;
    AUTO_FREE char *module = answer_text(answer, row, "module");
    /* Even in a pipe: a cell that is wider than its column would put the next out of line. */
    grid_take(grid, answer_value(answer, row, "language")
                        ? name_shorten_path(module, is_wide ? SIZE_MAX : MIN(width, WIDEST_PATH))
                        : name_shorten(module, width));
}

static void add_names(struct grid *grid, const struct answer *answer, const Pmcd__Row *row,
                      const struct layout *layout)
{
    for (size_t i = 0; i < layout->grouping->count; i++)
        if (has_own_column(layout, layout->grouping->keys[i]))
            grid_take(grid,
                      answer_text(answer, row, grouping_key_name(layout->grouping->keys[i]).text));
    if (has_callee_column(answer, layout)) {
        AUTO_FREE char *callee = answer_text(answer, row, "waits_in");
        grid_take(grid, name_shorten(callee, layout->is_wide ? SIZE_MAX : WIDEST_CALLEE));
    }
    if (layout->has_module)
        add_module(grid, answer, row, layout->is_wide);
    if (layout->last != PMCD__REPORT__BY__LINE) {
        grid_take(grid,
                  answer_text(answer, row,
                              layout->grouping->count > 1 ? grouping_key_name(layout->last).text
                                                          : "name"));
        return;
    }
    AUTO_FREE char *file = answer_text(answer, row, "file");
    if (answer_value(answer, row, "line"))
        grid_add(grid, "%s:%lld", text_basename(file),
                 (long long)answer_integer(answer, row, "line"));
    else
        grid_add(grid, "?");
    grid_take(grid, answer_text(answer, row, "function"));
}

static void add_row(struct grid *grid, const struct answer *answer, const Pmcd__Row *row,
                    const struct layout *layout)
{
    const Pmcd__Summary *summary = answer->summary;
    if (answer_has_column(answer, "time_ns"))
        add_time(grid, answer, row);
    grid_add_share(grid, answer_integer(answer, row, "self"), summary->total);
    if (layout->has_total)
        grid_add_share(grid, answer_integer(answer, row, "total"), summary->total);
    if (weight_heading(answer))
        grid_add(grid, "%s", describe_weight(summary, answer_integer(answer, row, "self")).text);
    grid_add(grid, "%s", units_count(answer_integer(answer, row, "samples")).text);
    if (answer_has_column(answer, "pid"))
        grid_take(grid, answer_text(answer, row, "pid"));
    if (answer_has_column(answer, "tid"))
        grid_take(grid, answer_text(answer, row, "tid"));
    if (has_host_column(answer, layout))
        grid_take(grid, answer_text(answer, row, "host"));
    add_names(grid, answer, row, layout);
}

void table_print(const struct answer *answer, const struct grouping *grouping,
                 const struct options *options)
{
    const Pmcd__Summary *summary = answer->summary;
    summary_print(summary);
    if (!answer->rows.len || (!summary->samples && !summary->total))
        return;
    struct layout layout = {grouping, last_key(grouping), .is_wide = options->wide};
    layout.has_total = grouping_key_is_code(layout.last) && !options->no_children;
    layout.has_module =
        grouping_key_is_code(layout.last) && layout.last != PMCD__REPORT__BY__MODULE;

    AUTO_GRID grid = {.width = options->wide ? 0 : screen_width(0)};
    size_t left_out = 0;
    if (grouping_is(grouping, PMCD__REPORT__BY__TIME)) {
        fill_steps(&grid, answer);
    } else if (grouping_is(grouping, PMCD__REPORT__BY__SYSCALL)) {
        fill_calls(&grid, answer);
    } else {
        add_headings(&grid, answer, &layout);
        vec_each(row, &answer->rows) {
            if (options->no_children && !answer_integer(answer, *row, "self"))
                left_out++;
            else
                add_row(&grid, answer, *row, &layout);
        }
    }
    putchar('\n');
    grid_print(&grid, stdout);
    if (!left_out)
        summary_print_more(summary->rows, answer->rows.len);
    summary_print_frames(summary);
    if (grouping_has_code(grouping) && strcmp(summary->event, SCHEMA_OFF_CPU) == 0)
        puts("(TOTAL adds the waits of what a function called; --event off-cpu --tree shows them)");
    if (grouping_has_code(grouping) && text_equal(summary->event, SCHEMA_WAKERS))
        puts("(the time for which threads were blocked, by the code that woke them)");
}
