#include "pmcctl/commands/commands.h"
#include "pmcctl/commands/pmu_checks.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"

struct checks {
    struct check_sink sink; /* first, so that note() can find the rest */
    json_object *rows;      /* NULL if it is printed as it comes */
    bool has_failed;
};

static void note(struct check_sink *sink, const char *check, const char *result, const char *detail,
                 const char *cure)
{
    struct checks *checks = (struct checks *)sink;
    checks->has_failed |= strcmp(result, "fail") == 0;
    if (!checks->rows) {
        print_line("%-4s  %-15s  %s", result, check, detail);
        if (*cure)
            print_line("%21s  cure: %s", "", cure);
        return;
    }
    json_object *row = json_object_new_object();
    json_put_text(row, "check", check);
    json_put_text(row, "result", result);
    json_put_text(row, "detail", detail);
    json_put_text(row, "cure", cure);
    json_object_array_add(checks->rows, row);
}

static int examine(struct check_sink *checks, const struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    TRY(source_find(&source, options, error));
    if (source.is_connected) {
        AUTO_FREE char *detail = mem_printf("it answers on %s", source.socket_path);
        note(checks, "daemon", "ok", detail, "");
    } else {
        note(checks, "daemon", "warn",
             "none is in use, so these checks are for a private one with your rights",
             "for --detach, --persist and more rights: systemctl start pmcd");
        TRY(source_start_scratch_daemon(&source, error));
    }
    if (options->checks_pmu)
        return pmu_checks_run(&source, checks, error);
    AUTO_ANSWER answer = {0};
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(DOCTOR, doctor, WIRE_EMPTY), error));
    /* Now, since a closed pipe would end us with the scratch database still there. */
    source_close(&source);
    vec_each(row, &answer.rows) {
        AUTO_FREE char *check = answer_text(&answer, *row, "check"),
                       *result = answer_text(&answer, *row, "result");
        AUTO_FREE char *detail = answer_text(&answer, *row, "detail"),
                       *cure = answer_text(&answer, *row, "cure");
        note(checks, check, result, detail, cure);
    }
    return 0;
}

int command_doctor(struct options *options, struct error *error)
{
    struct checks checks = {{note}, options->json ? json_object_new_array() : NULL};
    if (examine(&checks.sink, options, error) < 0)
        note(&checks.sink, "daemon", "fail", error->cause, error->cure);
    if (checks.rows) {
        json_object *object = json_object_new_object();
        json_object_object_add(object, "rows", checks.rows);
        json_print(object);
    }
    return checks.has_failed ? EXIT_FAILURE : 0;
}
