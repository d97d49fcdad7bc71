#include "base/log.h"
#include "pmcctl/commands.h"
#include "pmcctl/grid.h"
#include "pmcctl/json.h"

static void remove_scratch(char **directory)
{
    static const char *const files[] = {"pmc.db", "pmc.db-wal", "pmc.db-shm"};
    for (size_t i = 0; *directory && i < LENGTH(files); i++) {
        AUTO_FREE char *path = mem_printf("%s/%s", *directory, files[i]);
        unlink(path);
    }
    if (*directory)
        rmdir(*directory);
    free(*directory);
}

static int fetch(struct answer *answer, const struct options *options, struct error *error)
{
    CLEANUP(remove_scratch) char *directory = NULL;
    AUTO_FREE char *db_path = NULL;
    AUTO_SOURCE source = {0};
    TRY(source_find(&source, options, error));
    if (!source.is_connected) {
        /* Only a daemon can try events, and asking should leave no database behind. */
        AUTO_FREE char *pattern = mem_printf("%s/pmcctl-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        if (!mkdtemp(pattern))
            return fail(error, errno, "cannot create %s: %m; set TMPDIR to a writable place",
                        pattern);
        directory = TAKE(pattern);
        source.db_path = db_path = mem_printf("%s/pmc.db", directory);
        TRY(source_start_daemon(&source, error));
    }
    Pmcd__Events request = PMCD__EVENTS__INIT;
    request.pattern = options->filter.recording;
    return answer_fetch(answer, &source, WIRE_REQUEST(EVENTS, events, &request), error);
}

int command_events(struct options *options, struct error *error)
{
    AUTO_ANSWER answer = {0};
    TRY(fetch(&answer, options, error));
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
