#include "query/tree.h"

#include "query/blame.h"
#include "query/lookup.h"
#include "query/matching.h"
#include "query/rows.h"

/* An inverted tree has up to a row for each frame of each stack, so it always has some bound. */
static const double least_inverted_share = 1e-4;

struct sending {
    const struct calltree *tree;
    struct rows_writer rows;
    bool has_base;
    struct verdict *verdicts; /* by call, or NULL */
    /* Where a limit falls among equal shares, as in a chain of calls, only the first few go. */
    double sure_share;
    size_t spare_rows;
};

static int send_call(void *context, const struct call_node *call, uint32_t level)
{
    static const char *const kinds[] = {[CALL_USER] = "user",
                                        [CALL_KERNEL] = "kernel",
                                        [CALL_THREAD] = "thread",
                                        [CALL_MARK] = "mark"};
    struct sending *sending = context;
    if (calltree_share(sending->tree, call) < sending->sure_share) {
        if (!sending->spare_rows)
            return 0;
        sending->spare_rows--;
    }
    const struct call_label *label = &sending->tree->labels.at[call->label];
    rows_add_integer(&sending->rows, level);
    rows_add_text(&sending->rows, label->name);
    rows_add_text(&sending->rows, label->module);
    rows_add_text(&sending->rows, kinds[label->kind]);
    for (int side = 0; side <= sending->has_base; side++) {
        rows_add_integer(&sending->rows, (int64_t)call->self[side]);
        rows_add_integer(&sending->rows, (int64_t)call->total[side]);
    }
    if (sending->tree->folds)
        rows_add_integer(&sending->rows, call->is_recursive);
    rows_add_text(&sending->rows, language_name(label->language));
    if (sending->verdicts) {
        const struct calltree *tree = sending->tree;
        struct verdict verdict = sending->verdicts[call - tree->calls.at];
        rows_add_integer(&sending->rows, verdict.is_significant);
        rows_add_integer(&sending->rows, verdict.is_blamed);
        rows_add_text(&sending->rows,
                      verdict.grown_callee
                          ? tree->labels.at[tree->calls.at[verdict.grown_callee].label].name
                          : NULL);
    }
    return rows_end_row(&sending->rows);
}

/* Returns the least share of a row that may be sent. */
static double apply_limit(struct sending *sending, double least_share, size_t limit)
{
    const struct calltree *tree = sending->tree;
    sending->sure_share = calltree_share_for(tree, least_share, limit);
    sending->spare_rows = limit;
    double next_share = least_share;
    vec_each(call, &tree->calls) {
        double share = calltree_share(tree, call);
        if (share >= sending->sure_share)
            sending->spare_rows--;
        else
            next_share = MAX(next_share, share);
    }
    return next_share;
}

static int grow(const struct query *query, const Pmcd__Tree *request, struct calltree *tree,
                struct sending *sending, double *least_share)
{
    unsigned detail =
        PROFILE_STACKS | (request->by_thread ? PROFILE_TASKS | PROFILE_ONLY_COMMS : 0);
    AUTO_PROFILE base = {0}, profile = {.focus = request->callers};
    TRY(request->base_filter ? profile_load_pair(&profile, &base, query, request->filter,
                                                 request->base_filter, detail)
                             : profile_load(&profile, query, request->filter, detail));
    selection_end_reading(&profile.selection);
    AUTO_MAP focus = {0};
    if (request->callers.len)
        TRY(lookup_functions(&profile, request->callers, &focus));
    if (request->base_filter)
        TRY(matching_check(&profile, &base));
    tree->focus = &focus;
    int result = calltree_build(tree, &profile, request->base_filter ? &base : NULL);
    tree->focus = NULL;
    TRY(result);

    if (request->callers.len) {
        TRY(calltree_invert(tree, &profile, &focus, MAX(*least_share, least_inverted_share)));
        *least_share = 0;
    } else if (request->inverted) {
        *least_share = MAX(*least_share, least_inverted_share);
        TRY(calltree_invert(tree, &profile, NULL, *least_share));
    } else if (request->judges && request->base_filter) {
        sending->verdicts = blame_calls(tree, &profile, &base);
    }
    vec_each(call, &tree->calls)
        profile.summary.rows += calltree_share(tree, call) >= *least_share;
    if (request->limit && profile.summary.rows > request->limit)
        *least_share = apply_limit(sending, *least_share, request->limit);
    profile.summary.least_share = *least_share;
    return profile_send_summary(&profile);
}

static void sending_release(struct sending *sending)
{
    rows_writer_release(&sending->rows);
    free(sending->verdicts);
}

int tree_serve(const struct query *query, const Pmcd__Tree *request)
{
    double least_share = request->least_share;
    if (!(least_share >= 0 && least_share <= 1))
        return fail(query->error, EINVAL, "the least share must be from 0 to 100%%");
    AUTO_CALLTREE tree = {.folds = request->fold};
    CLEANUP(sending_release) struct sending sending = {&tree, .has_base = request->base_filter};
    TRY(grow(query, request, &tree, &sending, &least_share));
    AUTO_FREE char *columns =
        mem_printf("level name module kind self total%s%s language%s",
                   sending.has_base ? " base_self base_total" : "", tree.folds ? " recursive" : "",
                   sending.verdicts ? " significant blamed grown_callee" : "");
    TRY(rows_begin(&sending.rows, query, columns));
    TRY(calltree_walk(&tree,
                      &(struct calltree_walk){least_share, request->by_name, send_call, &sending}));
    return rows_end(&sending.rows);
}
