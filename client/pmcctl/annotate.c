#include <inttypes.h>

#include "base/intern.h"
#include "base/log.h"
#include "base/name.h"
#include "base/text.h"
#include "pmcctl/commands.h"
#include "pmcctl/grid.h"
#include "pmcctl/json.h"
#include "pmcctl/listing.h"
#include "pmcctl/summary.h"

enum { SHOWN_WHOLE = 80, CONTEXT = 4, MOST_CHOICES = 5 };

/* The function as one binary has it. */
struct part {
    const struct answer *answer;
    const Pmcd__Row *first;
    struct intern files;
    spot_list spots;
    listed_list lines, instructions;
};

static void part_release(struct part *part)
{
    intern_free(&part->files);
    vec_free(&part->spots);
    listed_list_free(&part->lines);
    listed_list_free(&part->instructions);
}

static bool is_same(const struct answer *answer, const Pmcd__Row *a, const Pmcd__Row *b,
                    const char *column)
{
    AUTO_FREE char *first = answer_text(answer, a, column),
                   *second = answer_text(answer, b, column);
    return strcmp(first, second) == 0;
}

static bool is_same_binary(const struct answer *answer, const Pmcd__Row *a, const Pmcd__Row *b)
{
    return is_same(answer, a, b, "path") && is_same(answer, a, b, "build_id") &&
           is_same(answer, a, b, "mtime_ns");
}

static int list_part(struct part *part, const char *copy, struct error *error)
{
    const struct answer *answer = part->answer;
    vec_each(row, &answer->rows) {
        AUTO_FREE char *file = answer_text(answer, *row, "file");
        if (is_same_binary(answer, *row, part->first))
            vec_add(&part->spots,
                    {answer_integer(answer, *row, "address"),
                     *file ? intern_get(&part->files, intern_text(&part->files, file)) : NULL,
                     answer_integer(answer, *row, "line"), answer_integer(answer, *row, "self"),
                     answer_integer(answer, *row, "total")});
    }
    AUTO_PROGRAM program = {0};
    int result = program_open(&program, answer, part->first, copy, error);
    if (result == -ENOTSUP) { /* the kernel, or generated code */
        log_line("%s, so only its sampled addresses are shown", error->text);
        listing_of_addresses(&part->spots, &part->instructions);
        return 0;
    }
    TRY(result);
    AUTO_FREE char *function = answer_text(answer, part->first, "function");
    const char *offset = strstr(function, "+0x");
    listing_of_source(&part->spots, program.mtime_ns, &part->lines);
    return listing_of_code(&program, &part->spots, offset ? strtoull(offset + 1, NULL, 16) : 0,
                           &part->instructions, error);
}

static json_object *json_of_listing(const listed_list *list, bool is_code)
{
    json_object *array = json_object_new_array();
    vec_each(row, list) {
        json_object *object = json_object_new_object();
        json_put_text(object, is_code ? "symbol" : "file", row->place);
        if (is_code)
            json_put_integer(object, "address", (int64_t)row->address);
        json_object_object_add(object, "line", row->line ? json_object_new_int64(row->line) : NULL);
        json_object_object_add(object, "text",
                               row->text ? json_object_new_string(row->text) : NULL);
        json_put_integer(object, "self", (int64_t)row->self);
        json_put_integer(object, "total", (int64_t)row->total);
        json_object_array_add(array, object);
    }
    return array;
}

static bool is_near_samples(const listed_list *list, size_t at)
{
    for (size_t i = at - MIN(at, CONTEXT); i < MIN(at + CONTEXT + 1, list->len); i++)
        if (list->at[i].total)
            return true;
    return false;
}

static void print_listing(const listed_list *list, bool is_code, uint64_t whole, bool shows_all)
{
    const char *place = NULL;
    bool has_skipped = false;
    for (size_t i = 0; i < list->len; i++) {
        const struct listed *row = &list->at[i];
        if (!shows_all && list->len > SHOWN_WHOLE && !is_near_samples(list, i)) {
            has_skipped = true;
            continue;
        }
        if (!text_equal(place, row->place))
            printf("\n  SELF   TOTAL  %s  %s\n", is_code ? "   ADDRESS   LINE" : " LINE",
                   place = row->place);
        else if (has_skipped || (!is_code && row->line != row[-1].line + 1))
            puts("                  ...");
        has_skipped = false;
        printf(row->self ? "%5.1f%%  " : "        ", 100 * (double)row->self / (double)whole);
        printf(row->total ? "%5.1f%%  " : "        ",
               100 * (double)MIN(row->total, whole) / (double)whole);
        if (is_code)
            printf("%10" PRIx64 "  ", row->address);
        printf(row->line ? "%5" PRId64 : "     ", row->line);
        printf("%s%s\n", row->text && *row->text ? "  " : "", row->text ?: "");
    }
}

static int show_part(const struct answer *answer, const Pmcd__Row *first,
                     const struct options *options, json_object *parts, struct error *error)
{
    CLEANUP(part_release) struct part part = {answer, first};
    TRY(list_part(&part, options->program, error));
    AUTO_FREE char *function = answer_text(answer, first, "function"),
                   *path = answer_text(answer, first, "path");
    if (parts) {
        json_object *object = json_object_new_object();
        json_put_text(object, "function", function);
        json_put_text(object, "path", path);
        json_object_object_add(object, "lines", json_of_listing(&part.lines, false));
        json_object_object_add(object, "instructions", json_of_listing(&part.instructions, true));
        json_object_array_add(parts, object);
        return 0;
    }
    if (first == answer->rows.at[0])
        summary_print(answer->summary);
    uint64_t whole = MAX(answer->summary->focus, 1);
    printf("\n%s in %s\nShares are of its total, which is %.1f%% of all.\n", function, path,
           100 * (double)whole / (double)MAX(answer->summary->total, 1));
    print_listing(&part.lines, false, whole, options->wide);
    print_listing(&part.instructions, true, whole, options->wide);
    if (!part.lines.len && answer_value(answer, first, "size")) {
        fflush(stdout);
        log_line("there are no source lines; build with -g, or install its debug file and run "
                 "'pmcctl resolve'");
    }
    return 0;
}

/* Copies that the compiler made of one function go together; different functions do not. */
static int check_one_function(const struct answer *answer, const char *typed, struct error *error)
{
    AUTO_INTERN names = {0};
    AUTO_BUFFER choices = {0};
    vec_each(row, &answer->rows) {
        AUTO_FREE char *function = answer_text(answer, *row, "function"),
                       *name = name_without_clone(function);
        size_t known = names.items.len;
        if (intern_text(&names, name) > known && known < MOST_CHOICES)
            buffer_printf(&choices, "%s'%.100s'", known ? ", " : "", name);
    }
    return names.items.len > 1
               ? fail(error, EINVAL, "'%.40s' fits %zu functions; name one, such as %s", typed,
                      names.items.len, choices.at)
               : 0;
}

int command_annotate(struct options *options, struct error *error)
{
    if (!*options->operands[0])
        return fail_usage(error, "name a function; 'pmcctl report' lists them");
    options->filter.recording = options->operand_count > 1 ? options->operands[1] : "";
    Pmcd__Code request = PMCD__CODE__INIT;
    request.filter = &options->filter;
    request.function = wire_bytes(options->operands[0]);
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(CODE, code, &request), error));
    TRY(check_one_function(&answer, options->operands[0], error));

    CLEANUP(json_object_putp) json_object *parts = options->json ? json_object_new_array() : NULL;
    VEC(const Pmcd__Row *) shown = {0};
    int result = 0;
    vec_each(row, &answer.rows) {
        bool is_new = result == 0;
        vec_each(before, &shown)
            is_new = is_new && !is_same_binary(&answer, *row, *before);
        if (!is_new)
            continue;
        vec_add(&shown, *row);
        result = show_part(&answer, *row, options, parts, error);
    }
    vec_free(&shown);
    TRY(result);
    if (parts) {
        json_object *object = json_of_summary(answer.summary);
        json_put_integer(object, "function_total", (int64_t)answer.summary->focus);
        json_object_object_add(object, "rows", TAKE(parts));
        json_print(object);
    }
    summary_note_other_events(answer.summary, &options->filter);
    summary_advise(answer.summary);
    return 0;
}
