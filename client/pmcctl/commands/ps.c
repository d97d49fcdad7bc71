#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"

enum { DEEPEST_INDENT = 40 };

static void add_time(struct grid *grid, int64_t time, int64_t origin)
{
    if (time < origin)
        grid_add(grid, "-");
    else
        grid_add(grid, "+%.3fs", (double)(time - origin) / SECOND);
}

static void add_image(struct grid *grid, const struct answer *answer, const Pmcd__Row *row,
                      bool has_execed)
{
    int64_t origin = answer->summary->recording->started_ns;
    grid_add_share(grid, answer_integer(answer, row, "weight"), answer->summary->total);
    grid_add(grid, "%s", units_count(answer_integer(answer, row, "samples")).text);
    grid_take(grid, answer_text(answer, row, "pid"));
    add_time(grid, answer_integer(answer, row, "started_ns"), origin);
    add_time(grid, answer_integer(answer, row, "ended_ns"), origin);
    if (answer_value(answer, row, "exit_code"))
        grid_take(grid, answer_text(answer, row, "exit_code"));
    else
        grid_add(grid, "%s",
                 has_execed                              ? "exec"
                 : answer_value(answer, row, "ended_ns") ? "?"
                                                         : "-");
    AUTO_FREE char *command =
        answer_text(answer, row, answer_value(answer, row, "args") ? "args" : "comm");
    grid_add(grid, "%*s%.*s", 2 * (int)MIN(answer_integer(answer, row, "depth"), DEEPEST_INDENT),
             "", (int)text_head(command, 100), command);
}

static void print_tree(const struct answer *answer)
{
    AUTO_MAP execed = {0};
    vec_each(row, &answer->rows)
        map_put(&execed, answer_integer(answer, *row, "previous_id"), 0, 1);
    AUTO_GRID grid = {0};
    grid_add_columns(&grid, ">SHARE >SAMPLES >PID >START >END >EXIT COMMAND");
    vec_each(row, &answer->rows) {
        int64_t id = answer_integer(answer, *row, "id");
        AUTO_FREE char *origin = answer_text(answer, *row, "origin");
        /* The moment between a fork and its exec is clutter, unless something happened in it. */
        bool execs_at_once =
            row != vec_last(&answer->rows) && answer_integer(answer, row[1], "previous_id") == id;
        if (!execs_at_once || strcmp(origin, "fork") != 0 ||
            answer_integer(answer, *row, "samples"))
            add_image(&grid, answer, *row, map_get(&execed, id, 0));
    }
    summary_print(answer->summary);
    putchar('\n');
    grid_print(&grid, stdout);
}

int command_ps(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_open(&source, options, error));
    const Pmcd__Request *request = WIRE_REQUEST(PS, ps, &options->filter);
    if (options->json) {
        TRY(json_stream_request(json_head_of_summary, &answer, &source, request, error));
    } else {
        TRY(answer_fetch(&answer, &source, request, error));
        print_tree(&answer);
    }
    summary_note_other_events(answer.summary, &options->filter);
    return 0;
}
