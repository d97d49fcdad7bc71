#include "base/log.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"

int command_events(struct options *options, struct error *error)
{
    AUTO_ANSWER answer = {0};
    AUTO_SOURCE source = {0};
    TRY(source_find(&source, options, error));
    if (!source.is_connected)
        TRY(source_start_scratch_daemon(&source, error));
    Pmcd__Events request = PMCD__EVENTS__INIT;
    request.pattern = options->filter.recording;
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(EVENTS, events, &request), error));
    /* Now, since a closed pipe would end us with the scratch database still there. */
    source_close(&source);
    if (options->json) {
        json_print_with_rows(json_object_new_object(), &answer);
        return 0;
    }
    if (!answer.rows.len) {
        log_line("no event matches '%s'; tracepoints show only to root", options->filter.recording);
        return 0;
    }
    AUTO_GRID grid = {0};
    grid_add_columns(&grid, "OPENS SOURCE EVENT DESCRIPTION");
    vec_each(row, &answer.rows) {
        grid_add(&grid, "%s", answer_integer(&answer, *row, "opens") ? "yes" : "no");
        grid_take(&grid, answer_text(&answer, *row, "source"));
        grid_take(&grid, answer_text(&answer, *row, "name"));
        grid_take(&grid, answer_text(&answer, *row, "description"));
    }
    grid_print(&grid, stdout);
    return 0;
}
