#include "query/code.h"

#include "base/path.h"
#include "base/text.h"
#include "query/lookup.h"
#include "query/ranking.h"
#include "query/rows.h"

struct call {
    const struct location *from, *to;
    uint64_t weight, samples;
};

struct code {
    struct profile profile;
    struct map functions;         /* if it is a function that is wanted */
    bool wants_application;       /* and so no native function of that name */
    const struct binary *program; /* otherwise */
    VEC(struct call) calls;
    struct map call_numbers;
    struct rows_writer rows;
};

static void add_text(struct code *code, uint32_t text)
{
    rows_add_text(&code->rows, profile_text_or_null(&code->profile, text));
}

static int send_row(struct code *code, const struct rank *rank, const struct location *caller)
{
    const struct location *location = rank->location;
    const struct binary *binary = &code->profile.binaries.at[location->binary];
    struct rows_writer *rows = &code->rows;
    add_text(code, location->function);
    add_text(code, binary->path);
    add_text(code, binary->build_id);
    rows_add_optional(rows, binary->is_file, binary->size);
    rows_add_optional(rows, binary->is_file, binary->mtime_ns);
    rows_add_integer(rows, (int64_t)location->address);
    rows_add_optional(rows, caller, caller ? (int64_t)caller->address : 0);
    add_text(code, location->source);
    rows_add_optional(rows, location->source, location->line);
    rows_add_integer(rows, (int64_t)rank->self);
    rows_add_integer(rows, (int64_t)rank->total);
    rows_add_integer(rows, (int64_t)rank->samples);
    rows_add_text(rows, language_name(location->language));
    return rows_end_row(rows);
}

static bool is_wanted(const struct code *code, const struct location *location)
{
    return code->program ? &code->profile.binaries.at[location->binary] == code->program
                         : lookup_has(&code->functions, location) &&
                               (location->language || !code->wants_application);
}

static void note_call(void *context, uint32_t node, uint64_t weight, uint64_t samples)
{
    struct code *code = context;
    uint32_t parent = code->profile.nodes.at[node].parent;
    const struct location *to = profile_location(&code->profile, node),
                          *from = profile_location(&code->profile, parent);
    if (!parent || to->is_inlined || !is_wanted(code, to) || !is_wanted(code, from))
        return;
    if (!map_get(&code->call_numbers, from->address, to->function)) {
        vec_add(&code->calls, {from, to});
        map_put(&code->call_numbers, from->address, to->function, code->calls.len);
    }
    struct call *call =
        &code->calls.at[map_get(&code->call_numbers, from->address, to->function) - 1];
    call->weight += weight;
    call->samples += samples;
}

/* A function's own total, which counts a sample once however many of its addresses are in the
 * stack. */
static uint64_t weigh_functions(const struct code *code)
{
    const struct profile *profile = &code->profile;
    AUTO_FREE bool *is_within = mem_zeroed(profile->nodes.len, sizeof(bool));
    for (size_t node = 1; node < profile->nodes.len; node++)
        is_within[node] = is_within[profile->nodes.at[node].parent] ||
                          is_wanted(code, profile_location(profile, node));
    uint64_t weight = 0;
    vec_each(entry, &profile->entries)
        weight += is_within[entry->node] ? entry->weight : 0;
    return weight;
}

/* A path may be typed as it is on the disk, or as reports show it. */
static bool is_path(const char *stored, const char *typed)
{
    AUTO_FREE char *escaped = path_escape(typed);
    return strcmp(stored, escaped) == 0 || strcmp(stored, typed) == 0;
}

static int find_program(struct code *code, ProtobufCBinaryData typed)
{
    const struct profile *profile = &code->profile;
    AUTO_FREE char *raw = mem_strndup((const char *)typed.data, typed.len),
                   *wanted = path_escape(raw);
    code->program = *wanted ? NULL : profile_main_program(profile);
    vec_each(binary, &profile->binaries)
        if (binary->is_file &&
            (is_path(profile_text(profile, binary->path), raw) ||
             (!code->program && is_path(profile_text(profile, binary->name), text_basename(raw)))))
            code->program = binary;
    if (code->program || !profile->entries.len)
        return 0;
    return fail(profile->selection.query->error, ENOENT,
                "no selected sample is in %s" CURE
                "'pmcctl report --by module' lists what was sampled",
                *wanted ? wanted : "a program's own file");
}

static void code_release(struct code *code)
{
    profile_release(&code->profile);
    map_free(&code->functions);
    vec_free(&code->calls);
    map_free(&code->call_numbers);
    rows_writer_release(&code->rows);
}

int code_serve(const struct query *query, const Pmcd__Code *request)
{
    CLEANUP(code_release) struct code code = {.profile.focus = request->function};
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter = *(request->filter ?: &filter);
    /* An application frame would stand between the two ends of a call within the program. */
    if (!request->function.len)
        filter.frames = PMCD__FILTER__FRAMES__FRAMES_NATIVE;
    TRY(profile_load(&code.profile, query, &filter,
                     PROFILE_STACKS | PROFILE_ADDRESSES |
                         (request->function.len ? PROFILE_LINES : PROFILE_TASKS)));
    selection_end_reading(&code.profile.selection);
    TRY(request->function.len ? lookup_functions(&code.profile, request->function, &code.functions)
                              : find_program(&code, request->program));
    map_each(slot, &code.functions)
        code.wants_application |= slot->b != 0;
    code.profile.summary.focus = weigh_functions(&code);
    TRY(profile_send_summary(&code.profile));

    AUTO_RANKS ranks = {0};
    TRY(ranking_make(&code.profile, &(struct grouping){{PMCD__REPORT__BY__FUNCTION}, 1}, &ranks,
                     NULL));
    if (code.program)
        profile_walk(&code.profile, note_call, NULL, &code);
    TRY(rows_begin(&code.rows, query,
                   "function path build_id size mtime_ns address caller file line self total "
                   "samples language"));
    vec_each(rank, &ranks)
        if (is_wanted(&code, rank->location))
            TRY(send_row(&code, rank, NULL));
    vec_each(call, &code.calls)
        TRY(send_row(
            &code,
            &(struct rank){.location = call->to, .total = call->weight, .samples = call->samples},
            call->from));
    return rows_end(&code.rows);
}
