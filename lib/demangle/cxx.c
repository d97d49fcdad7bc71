/*
 * A symbol parses into a graph no larger than itself, but parts of that are shared, so printing it
 * can take exponential time. It is therefore measured first.
 */
#include <libiberty/demangle.h>

#include "base/map.h"
#include "base/scope.h"
#include "base/text.h"
#include "demangle/languages.h"

enum {
    /* Parameters keep overloads apart. */
    OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP,
    DEEPEST = 1024, /* as in libiberty's printer */
    MOST_NODES = DEMANGLE_MOST_BYTES,
    LARGEST_KEPT_LIST = 48, /* nodes, in a name that is abridged */
    /* The printer's stack takes up to 64 bytes for each pair of a template and a reference. */
    MOST_PAIRS = 32 << 10,
    /* Parsing and printing in one call keeps the graph on the stack. */
    LONGEST_FOR_ONE_CALL = 8 << 10,
};

struct graph {
    struct demangle_component *root;
    void *memory;
    struct map sizes; /* of each node, if all that is shared were written out; at most MOST_NODES */
    uint64_t templates, references;
};

static void graph_release(struct graph *graph)
{
    free(graph->memory);
    map_free(&graph->sizes);
}

static void find_children(struct demangle_component *node, struct demangle_component *children[2])
{
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR: /* these three hold only a plain name */
    case DEMANGLE_COMPONENT_CTOR:
    case DEMANGLE_COMPONENT_DTOR:
        break;
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
        children[0] = node->u.s_unary_num.sub;
        break;
    default:
        children[0] = node->u.s_binary.left;
        children[1] = node->u.s_binary.right;
    }
}

static uint64_t measure(struct graph *graph, struct demangle_component *node, unsigned depth)
{
    uint64_t size = map_get(&graph->sizes, (uintptr_t)node, 0);
    if (!node || size)
        return size;
    struct demangle_component *children[2] = {0};
    find_children(node, children);
    size = depth > DEEPEST ? MOST_NODES
                           : 1 + measure(graph, children[0], depth + 1) +
                                 measure(graph, children[1], depth + 1);
    graph->templates += node->type == DEMANGLE_COMPONENT_TEMPLATE;
    graph->references += (node->type == DEMANGLE_COMPONENT_REFERENCE ||
                          node->type == DEMANGLE_COMPONENT_RVALUE_REFERENCE) &&
                         children[0]->type == DEMANGLE_COMPONENT_TEMPLATE_PARAM;
    if (node->type == DEMANGLE_COMPONENT_NAME)
        size += node->u.s_name.len / 16;
    map_put(&graph->sizes, (uintptr_t)node, 0, size = MIN(size, MOST_NODES));
    return size;
}

static bool can_print(struct graph *graph)
{
    map_free(&graph->sizes);
    graph->templates = graph->references = 0;
    return measure(graph, graph->root, 0) < MOST_NODES &&
           graph->templates * graph->references <= MOST_PAIRS;
}

/* Puts ".." for large lists of arguments, and for whatever refers into a list. */
static void prune(struct graph *graph)
{
    map_each(slot, &graph->sizes) {
        struct demangle_component *node = (void *)slot->a; // NOLINT(performance-no-int-to-ptr)
        bool is_list = node->type == DEMANGLE_COMPONENT_TEMPLATE_ARGLIST ||
                       node->type == DEMANGLE_COMPONENT_ARGLIST;
        if ((is_list && slot->value > LARGEST_KEPT_LIST) ||
            node->type == DEMANGLE_COMPONENT_TEMPLATE_PARAM)
            cplus_demangle_fill_name(node, "..", 2);
        node->d_counting = 0; /* a print that was stopped leaves these set */
        node->d_printing = 0;
    }
}

/* Only gcj gives the return type of a method that is no template. */
static bool is_java(const struct demangle_component *root)
{
    if (root->type != DEMANGLE_COMPONENT_TYPED_NAME)
        return false;
    const struct demangle_component *name = root->u.s_binary.left, *type = root->u.s_binary.right;
    return name->type == DEMANGLE_COMPONENT_QUAL_NAME &&
           type->type == DEMANGLE_COMPONENT_FUNCTION_TYPE && type->u.s_binary.left;
}

static int print_symbol(const void *symbol, int options, demangle_callbackref add, void *context)
{
    return cplus_demangle_v3_callback(symbol, options, add, context);
}

static int print_graph(const void *root, int options, demangle_callbackref add, void *context)
{
    return cplus_demangle_print_callback(options, (void *)root, add, context);
}

char *demangle_cxx(const char *symbol)
{
    if (!text_starts(symbol, "_Z") && !text_starts(symbol, "_GLOBAL_"))
        return NULL;
    CLEANUP(graph_release) struct graph graph = {0};
    graph.root =
        cplus_demangle_v3_components(symbol, OPTIONS | DMGL_NO_RECURSE_LIMIT, &graph.memory);
    bool is_too_long;
    /* The one call knows a few older forms more. Here it keeps its own limit of 1,024 bytes. */
    if (!graph.root)
        return demangle_print(print_symbol, symbol, OPTIONS, &is_too_long);
    int options = OPTIONS | DMGL_NO_RECURSE_LIMIT | (is_java(graph.root) ? DMGL_JAVA : 0);
    if (can_print(&graph)) {
        char *name = strlen(symbol) <= LONGEST_FOR_ONE_CALL
                         ? demangle_print(print_symbol, symbol, options, &is_too_long)
                         : demangle_print(print_graph, graph.root, options, &is_too_long);
        if (name)
            return name;
    }
    prune(&graph);
    AUTO_FREE char *pruned =
        can_print(&graph) ? demangle_print(print_graph, graph.root, options, &is_too_long) : NULL;
    return demangle_abridge(pruned, symbol);
}
