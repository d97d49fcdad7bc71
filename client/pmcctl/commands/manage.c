/* The commands about the daemon and its recordings as wholes. */
#include <json-c/json.h>

#include "base/clock.h"
#include "base/log.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"

/* A new string such as "branch=main,job=7", or NULL if it has none. */
static char *labels_of(const struct answer *answer, const Pmcd__Row *row)
{
    AUTO_FREE char *stored = answer_text(answer, row, "labels");
    CLEANUP(json_object_putp) json_object *labels = json_tokener_parse(stored);
    struct buffer text = {0};
    if (!json_object_is_type(labels, json_type_object))
        return NULL;
    json_object_object_foreach(labels, key, value) buffer_printf(
        &text, "%s%s=%s", text.len ? "," : "", key, json_object_get_string(value) ?: "");
    return text.at;
}

int command_list(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&answer, &source,
                     options->filter.n_labels ? WIRE_REQUEST(LABELLED, labelled, &options->filter)
                                              : WIRE_REQUEST(LIST, list, WIRE_EMPTY),
                     error));
    if (options->json) {
        json_print_with_rows(json_object_new_object(), &answer);
        return 0;
    }
    if (!answer.rows.len) {
        log_line(options->filter.n_labels
                     ? "no recording has those labels"
                     : "there are no recordings yet; make one with 'pmcctl record'");
        return 0;
    }
    bool has_labels = false;
    vec_each(row, &answer.rows) {
        AUTO_FREE char *labels = labels_of(&answer, *row);
        has_labels |= labels != NULL;
    }
    AUTO_GRID grid = {0};
    grid_add_columns(&grid, ">ID NAME KIND STATE STARTED >LENGTH >SAMPLES >LOST EVENTS");
    grid_add_columns(&grid, has_labels ? "LABELS TARGET" : "TARGET");
    vec_each(item, &answer.rows) {
        const Pmcd__Row *row = *item;
        int64_t started = answer_integer(&answer, row, "started_ns"),
                stopped = answer_integer(&answer, row, "stopped_ns");
        AUTO_FREE char *state = answer_text(&answer, row, "state");
        grid_take(&grid, answer_text(&answer, row, "id"));
        grid_take(&grid, answer_value(&answer, row, "name") ? answer_text(&answer, row, "name")
                                                            : mem_strdup("-"));
        grid_take(&grid, answer_text(&answer, row, "kind"));
        grid_add(&grid, "%s%s", state,
                 answer_integer(&answer, row, "persistent") ? ", persistent" : "");
        grid_add(&grid, "%s", units_time(started).text);
        grid_add(&grid, "%s",
                 stopped || strcmp(state, "running") == 0
                     ? units_duration((stopped ?: clock_unix()) - started).text
                     : "-");
        grid_add(&grid, "%s", units_count(answer_integer(&answer, row, "samples")).text);
        grid_add(&grid, "%s", units_count(answer_integer(&answer, row, "lost")).text);
        grid_take(&grid, answer_text(&answer, row, "events"));
        AUTO_FREE char *labels = labels_of(&answer, row);
        if (has_labels)
            grid_add(&grid, "%s", labels ?: "-");
        grid_take(&grid, answer_text(&answer, row, "target"));
    }
    grid_print(&grid, stdout);
    return 0;
}

static void print_status_json(const Pmcd__Status *status, const char *socket_path)
{
    json_object *object = json_object_new_object(), *running = json_object_new_array();
    json_put_text(object, "version", status->version);
    json_put_integer(object, "pid", status->pid);
    json_put_integer(object, "started_ns", status->started_ns);
    json_put_text(object, "socket", socket_path);
    json_put_text(object, "database", status->database);
    json_put_integer(object, "database_bytes", (int64_t)status->database_bytes);
    json_put_text(object, "store_error", status->store_error);
    json_put_text(object, "tracking", status->tracking);
    json_put_text(object, "tracking_reason", status->tracking_reason);
    json_put_integer(object, "clients", status->clients);
    json_put_integer(object, "cpu_ns", status->cpu_ns);
    json_put_integer(object, "memory_bytes", (int64_t)status->memory_bytes);
    json_put_integer(object, "max_size_bytes", (int64_t)status->max_size_bytes);
    json_put_integer(object, "max_age_ns", status->max_age_ns);
    json_put_integer(object, "history_age_ns", status->history_age_ns);
    json_object *reaches = json_object_new_array();
    for (size_t i = 0; i < status->n_reaches; i++) {
        json_object *reach = json_object_new_object();
        json_put_integer(reach, "resolution_ns", status->reaches[i]->resolution_ns);
        json_put_integer(reach, "since_ns", status->reaches[i]->since_ns);
        json_object_array_add(reaches, reach);
    }
    json_object_object_add(object, "history", reaches);
    json_put_integer(object, "free_bytes", (int64_t)status->free_bytes);
    json_put_text(object, "config", status->config);
    json_put_text(object, "config_error", status->config_error);
    json_object *losses = json_object_new_object();
    for (size_t i = 0; i < status->n_losses; i++)
        json_put_integer(losses, status->losses[i]->reason, (int64_t)status->losses[i]->count);
    json_object_object_add(object, "losses", losses);
    for (size_t i = 0; i < status->n_running; i++)
        json_object_array_add(running, json_of_recording(status->running[i]));
    json_object_object_add(object, "running", running);
    json_print(object);
}

static void print_losses(const Pmcd__Status *status)
{
    for (size_t i = 0; i < status->n_losses; i++)
        print_line("%-11s %s: %s %s", i ? "" : "losses:", status->losses[i]->reason,
                   units_count((int64_t)status->losses[i]->count).text, status->losses[i]->unit);
    if (!status->n_losses)
        print_line("losses:     none");
}

static void print_reaches(const Pmcd__Status *status)
{
    for (size_t i = 0; i < status->n_reaches; i++) {
        const Pmcd__Reach *reach = status->reaches[i];
        print_line("%-11s %s%s back to %s",
                   i ? "" : "history:", reach->resolution_ns ? "sums by " : "single samples",
                   reach->resolution_ns ? units_duration(reach->resolution_ns).text : "",
                   units_time(reach->since_ns).text);
    }
}

static void print_status(const Pmcd__Status *status, const char *socket_path)
{
    int64_t uptime = MAX(clock_unix() - status->started_ns, 1);
    print_line("daemon:     pmcd %s, pid %u, up %s", status->version, status->pid,
               units_duration(uptime).text);
    print_line("cost:       %s of CPU (%.2f%% of a core), %s of memory",
               units_duration(status->cpu_ns).text, 100.0 * (double)status->cpu_ns / (double)uptime,
               units_bytes(status->memory_bytes).text);
    if (*status->config_error)
        print_line("settings:   NOT RELOADED: %s", status->config_error);
    print_line("socket:     %s, %u client%s", socket_path, status->clients,
               status->clients == 1 ? "" : "s");
    print_line("database:   %s, %s", status->database, units_bytes(status->database_bytes).text);
    print_line("retention:  %s (sums: %s), %s; %s free on its disk",
               status->max_age_ns ? units_duration(status->max_age_ns).text : "any age",
               status->history_age_ns ? units_duration(status->history_age_ns).text : "any age",
               status->max_size_bytes ? units_bytes(status->max_size_bytes).text : "any size",
               units_bytes(status->free_bytes).text);
    if (*status->store_error)
        print_line("            CANNOT WRITE: %s", status->store_error);
    print_reaches(status);
    if (*status->tracking_reason)
        print_line("tracking:   perf records and /proc, without exit codes: %s",
                   status->tracking_reason);
    else
        print_line("tracking:   the proc connector, with perf records and /proc");
    print_losses(status);
    print_line("recordings: %zu running", status->n_running);
    for (size_t i = 0; i < status->n_running; i++) {
        const Pmcd__Recording *recording = status->running[i];
        print_line("  %lld%s%s: %s%s, for %s, %s samples, %s lost", (long long)recording->id,
                   *recording->name ? " " : "", recording->name, recording->target,
                   recording->persistent ? ", persistent" : "",
                   units_duration(clock_unix() - recording->started_ns).text,
                   units_count((int64_t)recording->samples).text,
                   units_count((int64_t)recording->lost).text);
        if (strcmp(recording->state, "paused") == 0)
            print_line("    PAUSED: %s", recording->end_reason);
    }
}

int command_status(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_find(&source, options, error));
    if (!source.is_connected)
        return fail(error, ENOENT,
                    "%s" CURE
                    "'systemctl start pmcd' starts one, and 'pmcctl%s list' works without",
                    options->db_path ? "status is about a daemon, not a file"
                                     : "no daemon listens on " WIRE_DEFAULT_SOCKET,
                    options->db_path ? " --db FILE" : "");
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(STATUS, status, WIRE_EMPTY), error));
    (options->json ? print_status_json : print_status)(answer.status, source.socket_path);
    return 0;
}

static int delete_one(struct source *source, char *reference, bool as_json, struct error *error)
{
    AUTO_ANSWER answer = {0};
    Pmcd__Delete request = PMCD__DELETE__INIT;
    request.recording = reference;
    TRY(answer_fetch(&answer, source, WIRE_REQUEST(REMOVE, remove, &request), error));
    log_line("deleted recording %lld, with %s samples", (long long)answer.recording->id,
             units_count((int64_t)answer.recording->samples).text);
    if (strcmp(answer.recording->state, "deleting") == 0)
        log_line("%s", answer.recording->end_reason);
    if (as_json)
        json_print(json_of_recording(answer.recording));
    return 0;
}

int command_delete(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    TRY(source_open_for_change(&source, options, error));
    source.doing = "deleting";
    int status = 0;
    /* As with rm, one that fails does not keep the others. */
    for (int i = 0; i < options->operand_count; i++) {
        if (delete_one(&source, options->operands[i], options->json, error) == 0)
            continue;
        log_line("%s", ERROR_TEXT(error));
        status = EXIT_FAILURE;
    }
    return status;
}
