/* One report of several sampled events: each row's share of cycles, and its ratios. */
#include <math.h>

#include "base/name.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"
#include "pmcctl/print/summary.h"

/* With so many, a count is known to within a tenth. */
enum { ENOUGH_SAMPLES = 100, CYCLES = 0, INSTRUCTIONS = 1, MOST_EVENTS = 32, WIDEST_MODULE = 30 };

struct line {
    char *key;
    const struct answer *answer; /* the first that has it, and its row there */
    const Pmcd__Row *row;
    int64_t self[MOST_EVENTS], samples[MOST_EVENTS];
};

struct ratios {
    size_t count;
    const char *events[MOST_EVENTS];
    struct answer answers[MOST_EVENTS];
    VEC(struct line) lines;
};

static void ratios_release(struct ratios *ratios)
{
    for (size_t i = 0; i < ratios->count; i++)
        answer_release(&ratios->answers[i]);
    vec_each(line, &ratios->lines)
        free(line->key);
    vec_free(&ratios->lines);
}

/* Whether it is `stem` with the same modes as `like`, whose precision does not matter. */
static bool is_event(const char *event, const char *stem, const char *like)
{
    const char *own = strchrnul(event, ':'), *other = strchrnul(like, ':');
    return text_starts(event, stem) && event + strlen(stem) == own &&
           !strchr(own, 'u') == !strchr(other, 'u') && !strchr(own, 'k') == !strchr(other, 'k');
}

static bool choose_events(const Pmcd__Recording *recording, struct ratios *ratios)
{
    char *const *events = recording->events, *const *end =
                                                 events + MIN(recording->n_events, MOST_EVENTS);
    const char *cycles = NULL, *instructions = NULL;
    for (char *const *event = events; event < end; event++)
        cycles = !cycles && is_event(*event, "cycles", *event) ? *event : cycles;
    for (char *const *event = events; cycles && event < end; event++)
        instructions =
            !instructions && is_event(*event, "instructions", cycles) ? *event : instructions;
    if (!instructions || strcmp(recording->kind, "record") != 0)
        return false;
    ratios->events[ratios->count++] = cycles;
    ratios->events[ratios->count++] = instructions;
    for (char *const *event = events; event < end; event++)
        if (*event != cycles && *event != instructions && strcmp(*event, SCHEMA_OFF_CPU) != 0)
            ratios->events[ratios->count++] = *event;
    return true;
}

bool report_has_ratios(const Pmcd__Recording *recording)
{
    return choose_events(recording, &(struct ratios){0});
}

static const char *const identity[] = {"name", "module", "function", "line", "pid", "tid", "host"};

static void add_lines(struct ratios *ratios, size_t event)
{
    const struct answer *answer = &ratios->answers[event];
    vec_each(row, &answer->rows) {
        struct buffer key = {0};
        for (size_t i = 0; i < LENGTH(identity); i++) {
            AUTO_FREE char *part = answer_text(answer, *row, identity[i]);
            buffer_printf(&key, "%s\n", part);
        }
        struct line line = {key.at, answer, *row};
        line.self[event] = answer_integer(answer, *row, "self");
        line.samples[event] = answer_integer(answer, *row, "samples");
        if (line.self[event])
            vec_add(&ratios->lines, line);
        else
            free(line.key);
    }
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct line *)a)->key, ((const struct line *)b)->key);
}

static int compare_cycles(const void *a, const void *b)
{
    const struct line *first = a, *second = b;
    return COMPARE(second->self[CYCLES], first->self[CYCLES]) ?: compare_keys(a, b);
}

static void join_lines(struct ratios *ratios)
{
    vec_sort(&ratios->lines, compare_keys);
    size_t kept = 0;
    vec_each(line, &ratios->lines) {
        struct line *same = kept ? &ratios->lines.at[kept - 1] : NULL;
        if (!same || compare_keys(same, line) != 0) {
            ratios->lines.at[kept++] = *line;
            continue;
        }
        for (size_t i = 0; i < ratios->count; i++) {
            same->self[i] += line->self[i];
            same->samples[i] += line->samples[i];
        }
        free(TAKE(line->key));
    }
    ratios->lines.len = kept;
    vec_sort(&ratios->lines, compare_cycles);
}

struct ratio {
    double value; /* NaN without a sample to divide by */
    bool is_rough;
};

/* Instructions a cycle; or any other event in 1,000 instructions. */
static struct ratio ratio_of(const struct line *line, size_t event)
{
    size_t per = event == INSTRUCTIONS ? CYCLES : INSTRUCTIONS;
    double scale = event == INSTRUCTIONS ? 1 : 1000;
    return (struct ratio){
        line->self[per] ? scale * (double)line->self[event] / (double)line->self[per] : NAN,
        MIN(line->samples[event], line->samples[per]) < ENOUGH_SAMPLES};
}

static void add_name(struct grid *grid, const struct line *line)
{
    AUTO_FREE char *name = answer_text(line->answer, line->row, "name"),
                   *module = answer_text(line->answer, line->row, "module"),
                   *id = answer_text(line->answer, line->row,
                                     answer_has_column(line->answer, "tid") ? "tid" : "pid");
    grid_take(grid, *id           ? TAKE(id)
                    : grid->width ? name_shorten(module, WIDEST_MODULE)
                                  : TAKE(module));
    grid_take(grid, TAKE(name));
}

static void print_table(const struct ratios *ratios, size_t shown, bool is_wide)
{
    const struct answer *cycles = &ratios->answers[CYCLES];
    AUTO_GRID grid = {.width = is_wide ? 0 : screen_width(0)};
    grid_add_columns(&grid, ">CYCLES >SAMPLES >IPC");
    for (size_t i = INSTRUCTIONS + 1; i < ratios->count; i++)
        grid_add_column(&grid, ratios->events[i], true);
    grid_add_column(&grid,
                    answer_has_column(cycles, "pid")      ? "ID"
                    : answer_has_column(cycles, "module") ? "MODULE"
                                                          : "",
                    false);
    grid_add_column(&grid, "NAME", false);
    bool has_rough = false;
    for (const struct line *line = ratios->lines.at; line < ratios->lines.at + shown; line++) {
        grid_add_share(&grid, line->self[CYCLES], cycles->summary->total);
        grid_add(&grid, "%s", units_count(line->samples[CYCLES]).text);
        for (size_t i = INSTRUCTIONS; i < ratios->count; i++) {
            struct ratio ratio = ratio_of(line, i);
            has_rough |= ratio.is_rough;
            if (isnan(ratio.value))
                grid_add(&grid, "-");
            else
                grid_add(&grid, "%s%.2f", ratio.is_rough ? "~" : "", ratio.value);
        }
        add_name(&grid, line);
    }
    summary_print(cycles->summary);
    putchar('\n');
    grid_print(&grid, stdout);
    summary_print_more(ratios->lines.len, shown);
    printf("(IPC is instructions a cycle%s; --event shows one event alone)\n",
           ratios->count > INSTRUCTIONS + 1 ? ", and other events are in 1,000 instructions" : "");
    if (has_rough)
        printf("(a ~ marks a ratio from fewer than %d samples; record for longer, or with a higher "
               "-F)\n",
               ENOUGH_SAMPLES);
}

static json_object *json_of_line(const struct ratios *ratios, const struct line *line)
{
    json_object *row = json_object_new_object(), *events = json_object_new_object();
    for (size_t i = 0; i < LENGTH(identity); i++) {
        const Pmcd__Value *value = answer_value(line->answer, line->row, identity[i]);
        AUTO_FREE char *text = answer_text(line->answer, line->row, identity[i]);
        if (value && value->kind_case == PMCD__VALUE__KIND_INTEGER)
            json_put_integer(row, identity[i], value->integer);
        else if (value)
            json_put_text(row, identity[i], text);
    }
    for (size_t i = 0; i < ratios->count; i++) {
        json_object *event = json_object_new_object();
        json_put_integer(event, "self", line->self[i]);
        json_put_integer(event, "samples", line->samples[i]);
        if (i != CYCLES) {
            struct ratio ratio = ratio_of(line, i);
            json_object_object_add(event, i == INSTRUCTIONS ? "per_cycle" : "per_1000_instructions",
                                   isnan(ratio.value) ? NULL : json_object_new_double(ratio.value));
            json_object_object_add(event, "rough", json_object_new_boolean(ratio.is_rough));
        }
        json_object_object_add(events, ratios->events[i], event);
    }
    json_object_object_add(row, "events", events);
    return row;
}

int report_ratios(struct source *source, const struct options *options, Pmcd__Report request,
                  const Pmcd__Recording *recording, struct error *error)
{
    CLEANUP(ratios_release) struct ratios ratios = {0};
    if (!choose_events(recording, &ratios))
        return fail(error, EINVAL,
                    "ratios need samples of both cycles and instructions" CURE
                    "record -e cycles,instructions,cache-misses");
    Pmcd__Filter filter = *request.filter;
    request.filter = &filter;
    request.limit = 0;
    for (size_t i = 0; i < ratios.count; i++) {
        filter.event = (char *)ratios.events[i];
        TRY(answer_fetch(&ratios.answers[i], source, WIRE_REQUEST(REPORT, report, &request),
                         error));
        add_lines(&ratios, i);
    }
    join_lines(&ratios);
    size_t shown = MIN(options_row_limit(options) ?: SIZE_MAX, ratios.lines.len);
    const Pmcd__Summary *summary = ratios.answers[CYCLES].summary;
    if (options->json) {
        json_object *object = json_of_summary(summary), *rows = json_object_new_array();
        for (size_t i = 0; i < shown; i++)
            json_object_array_add(rows, json_of_line(&ratios, &ratios.lines.at[i]));
        json_object_object_add(object, "rows", rows);
        json_print(object);
    } else {
        print_table(&ratios, shown, options->wide);
    }
    summary_advise(summary);
    return 0;
}
