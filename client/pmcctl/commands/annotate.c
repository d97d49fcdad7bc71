#include <inttypes.h>

#include "base/intern.h"
#include "base/log.h"
#include "base/name.h"
#include "base/text.h"
#include "pmcctl/binary/listing.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"

enum { SHOWN_WHOLE = 80, CONTEXT = 4, MOST_CHOICES = 10, WIDEST_NAME = 200, NARROWEST_NAME = 16 };

/* The function as one binary or source file has it. */
struct part {
    const struct answer *answer;
    const Pmcd__Row *first;
    struct intern files;
    position_list positions;
    listed_list lines, instructions;
};

static void part_release(struct part *part)
{
    intern_free(&part->files);
    vec_free(&part->positions);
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
            vec_add(&part->positions,
                    {answer_integer(answer, *row, "address"),
                     *file ? intern_keep(&part->files, file) : NULL,
                     answer_integer(answer, *row, "line"), answer_integer(answer, *row, "self"),
                     answer_integer(answer, *row, "total")});
    }
    if (answer_value(answer, part->first, "language")) {
        struct source_age age = {answer->summary->recording->started_ns, "the recording's start"};
        listing_of_source(&part->positions, age, &part->lines);
        return 0;
    }
    AUTO_PROGRAM program = {0};
    int result = program_open(&program, answer, part->first, copy, error);
    if (result == -ENOTSUP) { /* the kernel, or generated code */
        log_line("%s, so only its sampled addresses are shown", ERROR_TEXT(error));
        listing_of_addresses(&part->positions, &part->instructions);
        return 0;
    }
    TRY(result);
    AUTO_FREE char *function = answer_text(answer, part->first, "function");
    const char *offset = strstr(function, "+0x");
    listing_of_source(&part->positions, (struct source_age){program.mtime_ns, "the binary"},
                      &part->lines);
    return listing_of_code(&program, &part->positions, offset ? strtoull(offset + 1, NULL, 16) : 0,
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
        if (row->callee)
            json_put_text(object, "callee", row->callee);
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

/* In what is left of a line of which `used` columns are taken. */
static void print_name(const char *name, size_t used, bool shows_all)
{
    size_t width = shows_all ? SIZE_MAX : screen_width(WIDEST_NAME);
    AUTO_FREE char *shorter = name_shorten(name, MAX(width - MIN(width, used), NARROWEST_NAME));
    fputs(shorter, stdout);
}

/* `digits` is the width of its address, or 0 for none. */
static void print_listed(const struct listed *row, int digits, uint64_t whole, bool shows_all)
{
    AUTO_BUFFER line = {0};
    buffer_printf(&line, row->self ? "%5.1f%%  " : "        ",
                  100 * (double)row->self / (double)whole);
    buffer_printf(&line, row->total ? "%5.1f%%  " : "        ",
                  100 * (double)MIN(row->total, whole) / (double)whole);
    if (digits)
        buffer_printf(&line, "%*" PRIx64 "  ", digits, row->address);
    buffer_printf(&line, row->line ? "%5" PRId64 "  " : "       ", row->line);
    buffer_add_text(&line, row->text ?: "");
    while (line.len && line.at[line.len - 1] == ' ')
        buffer_truncate(&line, line.len - 1);
    fputs(buffer_text(&line), stdout);
    if (row->callee) {
        fputs(" <", stdout);
        print_name(row->callee, line.len + strlen(" <>"), shows_all);
        putchar('>');
    }
    putchar('\n');
}

static void print_listing(const listed_list *list, bool is_code, uint64_t whole, bool shows_all)
{
    const char *place = NULL;
    bool has_skipped = false;
    int digits = !is_code ? 0 : list->len && vec_last(list)->address >> 32 ? 16 : 8;
    for (size_t i = 0; i < list->len; i++) {
        const struct listed *row = &list->at[i];
        if (!shows_all && list->len > SHOWN_WHOLE && !is_near_samples(list, i)) {
            has_skipped = true;
            continue;
        }
        if (!text_equal(place, row->place)) {
            int used = printf("\n  SELF   TOTAL  %*s%s%s", digits, is_code ? "ADDRESS" : "",
                              is_code ? "   LINE" : " LINE", *row->place ? "  " : "");
            print_name(place = row->place, used - 1, shows_all || !is_code);
            putchar('\n');
        } else if (has_skipped || (!is_code && row->line != row[-1].line + 1)) {
            puts("                  ...");
        }
        has_skipped = false;
        print_listed(row, digits, whole, shows_all);
    }
}

/* A listing can be many screens long. */
static void print_hottest(const listed_list *list, bool is_code, uint64_t whole)
{
    const struct listed *best = NULL;
    vec_each(row, list)
        if (row->total > (best ? best->total : 0))
            best = row;
    if (!best)
        return;
    if (is_code)
        printf("Hottest instruction: %" PRIx64, best->address);
    else
        printf("Hottest line: %s:%" PRId64, text_basename(best->place), best->line);
    printf(", %.1f%%\n", 100 * (double)MIN(best->total, whole) / (double)whole);
}

static int show_part(const struct answer *answer, const Pmcd__Row *first,
                     const struct options *options, json_object *parts, bool is_first,
                     struct error *error)
{
    CLEANUP(part_release) struct part part = {answer, first};
    TRY(list_part(&part, options->program, error));
    AUTO_FREE char *function = answer_text(answer, first, "function"),
                   *path = answer_text(answer, first, "path"),
                   *language = answer_text(answer, first, "language");
    if (parts) {
        json_object *object = json_object_new_object();
        json_put_text(object, "function", function);
        json_put_text(object, "path", path);
        json_put_text(object, "language", language);
        json_object_object_add(object, "lines", json_of_listing(&part.lines, false));
        json_object_object_add(object, "instructions", json_of_listing(&part.instructions, true));
        json_object_array_add(parts, object);
        return 0;
    }
    if (is_first)
        summary_print(answer->summary);
    uint64_t whole = MAX(answer->summary->focus, 1);
    putchar('\n');
    print_name(function, 0, options->wide);
    printf("\nIn %s\nShares are of its total, which is %.1f%% of all.\n", path,
           100 * (double)whole / (double)MAX(answer->summary->total, 1));
    print_hottest(&part.lines, false, whole);
    print_hottest(&part.instructions, true, whole);
    print_listing(&part.lines, false, whole, options->wide);
    print_listing(&part.instructions, true, whole, options->wide);
    if (!part.lines.len && answer_value(answer, first, "size")) {
        fflush(stdout);
        log_line("there are no source lines; build with -g, or install its debug file and run "
                 "'pmcctl resolve'");
    } else if (!part.lines.len && *language) {
        fflush(stdout);
        log_line("it is built into the runtime, and has no source lines; 'pmcctl report --callers' "
                 "shows where it is called");
    }
    return 0;
}

/* Copies that the compiler made of one function go together; different functions do not. */
static int check_one_function(const struct answer *answer, const char *typed, struct error *error)
{
    AUTO_INTERN names = {0};
    vec_each(row, &answer->rows) {
        AUTO_FREE char *function = answer_text(answer, *row, "function"),
                       *path = answer_text(answer, *row, "path"),
                       *language = answer_text(answer, *row, "language"),
                       *name = *language ? name_with_file(function, path, language, SIZE_MAX)
                                         : name_without_clone(function);
        intern_text(&names, name);
    }
    if (names.items.len <= 1)
        return 0;
    /* In full, since instances of a template can differ anywhere. */
    for (size_t i = 1; i <= MIN(names.items.len, MOST_CHOICES); i++)
        fprintf(stderr, "  %s\n", intern_get(&names, i));
    return fail(error, EINVAL, "'%.200s' fits %zu functions, such as those above" CURE "name one",
                typed, names.items.len);
}

/* A name such as "main" is in many binaries. One that is refused does not hide the others. */
static int show_parts(const struct answer *answer, const struct options *options,
                      json_object *parts, struct error *error)
{
    VEC(const Pmcd__Row *) tried = {0};
    size_t shown = 0;
    int result = 0;
    vec_each(row, &answer->rows) {
        bool is_new = true;
        vec_each(before, &tried)
            is_new = is_new && !is_same_binary(answer, *row, *before);
        if (!is_new)
            continue;
        if (result < 0)
            log_line("%s", ERROR_TEXT(error));
        vec_add(&tried, *row);
        result = show_part(answer, *row, options, parts, !shown, error);
        shown += result == 0;
    }
    vec_free(&tried);
    if (shown && result < 0)
        log_line("%s", ERROR_TEXT(error));
    return shown ? 0 : result;
}

int command_annotate(struct options *options, struct error *error)
{
    if (!*options->operands[0])
        return fail_usage(error, "name a function" CURE "'pmcctl report' lists them");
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
    TRY(show_parts(&answer, options, parts, error));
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
