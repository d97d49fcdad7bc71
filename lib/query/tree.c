#include "query/tree.h"

#include "query/calltree.h"
#include "query/lookup.h"
#include "query/matching.h"
#include "query/rows.h"

/* An inverted tree has up to a row for each frame of each stack, so it always has some bound. */
static const double least_inverted_share = 1e-4;

struct sending {
    const struct calltree *tree;
    struct rows_writer rows;
    bool has_base;
};

static int send_twig(void *context, const struct twig *twig, uint32_t level)
{
    static const char *const kinds[] = {[TWIG_USER] = "user",
                                        [TWIG_KERNEL] = "kernel",
                                        [TWIG_THREAD] = "thread",
                                        [TWIG_MARK] = "mark"};
    struct sending *sending = context;
    const struct twig_label *label = &sending->tree->labels.at[twig->label];
    rows_add_integer(&sending->rows, level);
    rows_add_text(&sending->rows, label->name);
    rows_add_text(&sending->rows, label->module);
    rows_add_text(&sending->rows, kinds[label->kind]);
    for (int side = 0; side <= sending->has_base; side++) {
        rows_add_integer(&sending->rows, (int64_t)twig->self[side]);
        rows_add_integer(&sending->rows, (int64_t)twig->total[side]);
    }
    return rows_end_row(&sending->rows);
}

static int grow(const struct query *query, const Pmcd__Tree *request, struct calltree *tree,
                double *least_share)
{
    unsigned detail = PROFILE_STACKS | (request->by_thread ? PROFILE_TASKS : 0);
    AUTO_PROFILE base = {0}, profile = {0};
    if (request->base_filter)
        TRY(profile_load_base(&base, query, request->base_filter, detail));
    TRY(profile_load(&profile, query, request->filter, detail));
    selection_end_reading(&profile.selection);
    AUTO_MAP focus = {0};
    if (request->callers.len)
        TRY(lookup_functions(&profile, request->callers, &focus));
    if (request->base_filter)
        TRY(matching_check(&profile, &base));
    calltree_build(tree, &profile, request->base_filter ? &base : NULL);

    if (request->callers.len) {
        calltree_invert(tree, &profile, &focus, MAX(*least_share, least_inverted_share));
        *least_share = 0;
    } else if (request->inverted) {
        calltree_invert(tree, &profile, NULL,
                        *least_share = MAX(*least_share, least_inverted_share));
    }
    if (request->limit)
        *least_share = calltree_share_for(tree, *least_share, request->limit);
    profile.summary.least_share = *least_share;
    return profile_send_summary(&profile);
}

int tree_serve(const struct query *query, const Pmcd__Tree *request)
{
    double least_share = request->least_share;
    if (!(least_share >= 0 && least_share <= 1))
        return fail(query->error, EINVAL, "the least share must be from 0 to 100%%");
    AUTO_CALLTREE tree = {0};
    TRY(grow(query, request, &tree, &least_share));
    struct sending sending = {&tree, .has_base = request->base_filter};
    int result =
        rows_begin(&sending.rows, query,
                   sending.has_base ? "level name module kind self total base_self base_total"
                                    : "level name module kind self total");
    result = result
                 ?: calltree_walk(&tree, &(struct calltree_walk){least_share, request->by_name,
                                                                 send_twig, &sending});
    result = result ?: rows_end(&sending.rows);
    rows_writer_release(&sending.rows);
    return result;
}
