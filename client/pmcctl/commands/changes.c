#include "base/clock.h"
#include "base/name.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"

enum { WIDEST_NAME = 70, FILE_WIDTH = 32, SHORT_BUILD = 12 };

static void add_word(struct buffer *line, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,=";
    bool is_plain = *word && !word[strspn(word, plain)];
    buffer_add_text(line, is_plain ? " " : " '");
    for (; *word; word++)
        buffer_printf(line, *word == '\'' ? "'\\''" : "%c", *word);
    buffer_add_text(line, is_plain ? "" : "'");
}

static void add_option(struct buffer *line, const char *flag, const char *value)
{
    if (!value || !*value)
        return;
    add_word(line, flag);
    add_word(line, value);
}

/* A new string. A name is a glob there, in which its own special characters must be plain. */
static char *command_of(const struct options *options, const struct answer *answer,
                        const Pmcd__Row *row)
{
    static const char *const ends[] = {"base_since_ns", "--base-since", "base_until_ns",
                                       "--base-until",  "since_ns",     "--since",
                                       "until_ns",      "--until"};
    struct buffer line = {0};
    buffer_add_text(&line, "pmcctl");
    add_option(&line, "--db", options->db_path);
    add_option(&line, "--socket", options->db_path ? NULL : options->socket_path);
    buffer_printf(&line, " diff %lld", (long long)answer->summary->recording->id);
    add_option(&line, "--event", *options->filter.event ? answer->summary->event : NULL);
    AUTO_FREE char *service = answer_text(answer, row, "service");
    AUTO_BUFFER glob = {0};
    for (const char *at = service; *at; at++)
        buffer_printf(&glob, strchr("*?[", *at) ? "[%c]" : "%c", *at);
    add_option(&line, "--service", glob.at);
    for (size_t i = 0; i < LENGTH(ends); i += 2)
        buffer_printf(&line, " %s @%lld", ends[i + 1],
                      (long long)(answer_integer(answer, row, ends[i]) / SECOND));
    return line.at;
}

static struct short_text describe_rates(const Pmcd__Summary *summary, double before, double after)
{
    struct short_text text;
    bool is_time = text_equal(summary->unit, "nanoseconds"),
         is_of_threads = text_equal(summary->event, SCHEMA_OFF_CPU) ||
                         text_equal(summary->event, SCHEMA_WAKERS) ||
                         text_equal(summary->event, SCHEMA_SYSCALL);
    snprintf(text.text, sizeof(text.text), is_time ? "%.2f to %.2f %s" : "%.3g to %.3g %s", before,
             after,
             !is_time        ? "a second"
             : is_of_threads ? "threads"
                             : "CPUs");
    return text;
}

static void print_change(const struct options *options, const struct answer *answer,
                         const Pmcd__Row *row)
{
    const Pmcd__Summary *summary = answer->summary;
    AUTO_FREE char *kind = answer_text(answer, row, "kind"),
                   *service = answer_text(answer, row, "service"),
                   *command = command_of(options, answer, row);
    int64_t time_ns = answer_integer(answer, row, "time_ns");
    double before = answer_real(answer, row, "before"), after = answer_real(answer, row, "after");
    AUTO_FREE char *how =
        text_equal(kind, "spike")
            ? mem_printf("for %s",
                         units_duration(answer_integer(answer, row, "end_ns") - time_ns).text)
        : before < after / 10 ? mem_strdup("from next to nothing")
                              : mem_printf("%+.0f%%", 100 * (after / before - 1));
    putchar('\n');
    print_line("%s  %s in %s: %s, %s", units_time(time_ns).text, kind, service,
               describe_rates(summary, before, after).text, how);
    if (answer_value(answer, row, "name")) {
        AUTO_FREE char *whole = answer_name_with_file(answer, row, FILE_WIDTH),
                       *name = name_shorten(whole, WIDEST_NAME);
        print_line("  most of all in %s: %s", name,
                   describe_rates(summary, answer_real(answer, row, "name_before"),
                                  answer_real(answer, row, "name_after"))
                       .text);
    }
    if (answer_value(answer, row, "program")) {
        AUTO_FREE char *program = answer_text(answer, row, "program"),
                       *old = answer_text(answer, row, "old_build"),
                       *new = answer_text(answer, row, "new_build");
        int width = strchr(new, ' ') ? INT32_MAX : SHORT_BUILD;
        print_line("  a new build of %s started then: %.*s, after %.*s", program, width, new, width,
                   old);
    }
    print_line("  %s", command);
}

static void print_json(const struct options *options, const struct answer *answer)
{
    json_object *head = json_of_summary(answer->summary),
                *rows = mem_checked(json_object_new_array());
    json_put_integer(head, "all_rows", (int64_t)answer->summary->rows);
    vec_each(row, &answer->rows) {
        json_object *object = mem_checked(json_object_new_object());
        for (size_t i = 0; i < answer->columns->n_names; i++)
            json_object_object_add(object, answer->columns->names[i],
                                   json_of_value((*row)->values[i]));
        AUTO_FREE char *command = command_of(options, answer, *row);
        json_put_text(object, "command", command);
        json_object_array_add(rows, object);
    }
    json_object_object_add(head, "rows", rows);
    json_print(head);
}

int command_changes(struct options *options, struct error *error)
{
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    Pmcd__Changes request = PMCD__CHANGES__INIT;
    request.filter = &options->filter;
    request.limit = options->limit < 0 ? 0 : (uint32_t)options->limit ?: UINT32_MAX;
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(CHANGES, changes, &request), error));
    const Pmcd__Summary *summary = answer.summary;
    if (options->json) {
        print_json(options, &answer);
        return 0;
    }
    summary_print(summary);
    print_line("%s in steps of %s",
               answer.rows.len ? "Searched" : "No spike and no shift was found",
               units_duration(summary->step_ns).text);
    vec_each(row, &answer.rows)
        print_change(options, &answer, *row);
    if (summary->rows > answer.rows.len)
        printf("\n(%s smaller ones; --limit shows up to 100)\n",
               units_count((int64_t)(summary->rows - answer.rows.len)).text);
    summary_advise(summary);
    return 0;
}
