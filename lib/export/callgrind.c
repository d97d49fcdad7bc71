/* Valgrind's format: for each function, its cost by line and the cost of each of its calls. */
#include <ctype.h>
#include <inttypes.h>

#include "base/version.h"
#include "export/export.h"

/* Readers know a function by file and name, so it has one file; lines of another count as 0. */
struct function {
    uint32_t name, module, file; /* texts */
    uint32_t depth;              /* how often it is in the stack that is being walked */
};

/* A line's own cost if `callee` is 0, and otherwise that of its calls. Functions are index + 1. */
struct cost {
    uint32_t function, line, callee;
    uint64_t weight, samples;
};

struct graph {
    struct export *export;
    struct profile *profile;
    VEC(struct function) functions;
    VEC(struct cost) costs;
    struct map function_numbers, cost_numbers, named;
};

static uint32_t find_function(struct graph *graph, const struct location *location)
{
    if (!map_get(&graph->function_numbers, location->function, location->module)) {
        vec_add(&graph->functions, {location->function, location->module});
        map_put(&graph->function_numbers, location->function, location->module,
                graph->functions.len);
    }
    uint32_t number = map_get(&graph->function_numbers, location->function, location->module);
    graph->functions.at[number - 1].file = graph->functions.at[number - 1].file ?: location->source;
    return number;
}

static void add_cost(struct graph *graph, const struct location *where, uint32_t callee,
                     uint64_t weight, uint64_t samples)
{
    uint32_t function = find_function(graph, where);
    uint32_t line = graph->functions.at[function - 1].file == where->source ? where->line : 0;
    uint64_t key = (uint64_t)function << 32 | line;
    if (!map_get(&graph->cost_numbers, key, callee)) {
        vec_add(&graph->costs, {function, line, callee});
        map_put(&graph->cost_numbers, key, callee, graph->costs.len);
    }
    struct cost *cost = &graph->costs.at[map_get(&graph->cost_numbers, key, callee) - 1];
    cost->weight += weight;
    cost->samples += samples;
}

/* A recursive call is given no cost, so that inclusive costs count each sample once. */
static void enter(void *context, uint32_t node, uint64_t weight, uint64_t samples)
{
    struct graph *graph = context;
    struct profile *profile = graph->profile;
    uint32_t callee = find_function(graph, profile_location(profile, node)),
             parent = profile->nodes.at[node].parent;
    uint32_t top = parent ? 0 : intern_text(&profile->selection.texts, "(all stacks)");
    add_cost(graph, parent ? profile_location(profile, parent) : &(struct location){top, top},
             callee, graph->functions.at[callee - 1].depth++ ? 0 : weight, samples);
}

static void leave(void *context, uint32_t node)
{
    struct graph *graph = context;
    uint32_t function = find_function(graph, profile_location(graph->profile, node));
    graph->functions.at[function - 1].depth--;
}

/* Always by number, so that a name which starts with a bracket is not taken for one. */
static void write_name(struct graph *graph, const char *key, uint32_t text)
{
    uint64_t space = key[strlen(key) - 1] == 'n' ? 1 : key[strlen(key) - 1] == 'b' ? 2 : 3;
    bool is_new = !map_get(&graph->named, space, text);
    map_put(&graph->named, space, text, 1);
    buffer_printf(&graph->export->pending, "%s=(%u)%s%s\n", key, text, is_new ? " " : "",
                  is_new ? profile_text(graph->profile, text) : "");
}

static void write_function(struct graph *graph, uint32_t number, bool is_called)
{
    const struct function *function = &graph->functions.at[number - 1];
    /* Not the module's path: a reader would open it as source. */
    AUTO_FREE char *sourceless =
        function->file ? NULL
                       : mem_printf("??? %s", profile_text(graph->profile, function->module));
    write_name(graph, is_called ? "cob" : "ob", function->module);
    write_name(graph, is_called ? "cfi" : "fl",
               function->file ?: intern_text(&graph->profile->selection.texts, sourceless));
    write_name(graph, is_called ? "cfn" : "fn", function->name);
}

static int compare_costs(const void *a, const void *b)
{
    const struct cost *first = a, *second = b;
    return COMPARE(first->function, second->function) ?: COMPARE(first->line, second->line) ?: COMPARE(first->callee, second->callee);
}

static void write_header(struct buffer *out, const Pmcd__Summary *summary)
{
    buffer_printf(
        out,
        "# callgrind format\nversion: 1\ncreator: pmcd " PMCD_VERSION "\ncmd: %s\n"
        "desc: Note: calls count samples, since sampling cannot see how often a call is made\n"
        "desc: Samples: %" PRIu64 ", %" PRIu64 " lost, %" PRIu64
        " truncated\npositions: line\nevents: ",
        summary->recording->target, summary->samples, summary->lost, summary->truncated);
    for (const char *at = summary->event; *at; at++)
        buffer_add(out, isalnum((unsigned char)*at) ? at : "_", 1);
    buffer_printf(out, "%s\nsummary: %" PRIu64 "\n",
                  strcmp(summary->unit, "nanoseconds") == 0 ? "_ns" : "", summary->total);
}

int callgrind_write(struct export *export)
{
    struct graph graph = {export, export->profile};
    vec_each(entry, &graph.profile->entries)
        add_cost(&graph, profile_location(graph.profile, entry->node), 0, entry->weight,
                 entry->samples);
    profile_walk(graph.profile, enter, leave, &graph);
    vec_sort(&graph.costs, compare_costs);

    write_header(&export->pending, &graph.profile->summary);
    int result = 0;
    for (const struct cost *cost = graph.costs.at;
         cost && cost < graph.costs.at + graph.costs.len && result == 0; cost++) {
        if (cost == graph.costs.at || cost->function != cost[-1].function) {
            buffer_add_text(&export->pending, "\n");
            write_function(&graph, cost->function, false);
        }
        if (cost->callee) {
            write_function(&graph, cost->callee, true);
            buffer_printf(&export->pending, "calls=%" PRIu64 " 0\n", cost->samples);
        }
        buffer_printf(&export->pending, "%u %" PRIu64 "\n", cost->line, cost->weight);
        result = export_flush(export);
    }
    vec_free(&graph.functions);
    vec_free(&graph.costs);
    map_free(&graph.function_numbers);
    map_free(&graph.cost_numbers);
    map_free(&graph.named);
    return result;
}
