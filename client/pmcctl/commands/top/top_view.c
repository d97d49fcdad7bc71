#include "pmcctl/commands/top/top_view.h"

#include "base/text.h"

enum { MOST_ROWS = 5000 };
static const double least_caller_share = 0.005;

static void free_rows(struct top_view *view)
{
    vec_each(row, &view->rows) {
        free(row->name);
        free(row->module);
        free(row->language);
    }
    vec_free(&view->rows);
}

static int compare_rows(const void *a, const void *b, void *argument)
{
    const struct top_row *first = a, *second = b;
    enum top_order order = *(enum top_order *)argument;
    int by_order = order == ORDER_NAME    ? strcmp(first->name, second->name)
                   : order == ORDER_TOTAL ? COMPARE(second->total, first->total)
                                          : 0;
    return by_order ?: COMPARE(first->number, second->number);
}

void top_view_arrange(struct top_view *view)
{
    const struct answer *answer = &view->answer;
    struct top_row chosen = view->has_moved && view->cursor < view->rows.len
                                ? view->rows.at[view->cursor]
                                : (struct top_row){0};
    AUTO_FREE char *name = mem_strdup(chosen.name);
    free_rows(view);
    for (size_t i = view->level == TOP_CALLERS; i < answer->rows.len; i++) {
        const Pmcd__Row *row = answer->rows.at[i];
        AUTO_FREE char *text = answer_text(answer, row, "name"),
                       *module = answer_text(answer, row, "module");
        if (strcasestr(text, view->filter) || strcasestr(module, view->filter))
            vec_add(&view->rows,
                    {TAKE(text), TAKE(module), answer_text(answer, row, "language"),
                     answer_integer(answer, row, "self"), answer_integer(answer, row, "total"),
                     answer_integer(answer, row, "pid"), (int)answer_integer(answer, row, "level"),
                     i});
    }
    if (view->level != TOP_CALLERS && view->rows.len)
        qsort_r(view->rows.at, view->rows.len, sizeof(*view->rows.at), compare_rows, &view->order);
    view->cursor = MIN(view->cursor, MAX(view->rows.len, 1) - 1);
    /* A name can be in several rows, so it goes to the nearest. */
    for (size_t i = 0, was = view->cursor, least = SIZE_MAX; i < view->rows.len; i++) {
        const struct top_row *row = &view->rows.at[i];
        size_t distance = MAX(i, was) - MIN(i, was);
        if (text_equal(row->name, name) && row->pid == chosen.pid && row->level == chosen.level &&
            distance < least) {
            view->cursor = i;
            least = distance;
        }
    }
}

void top_view_fetch(struct top_view *view, struct source *source, Pmcd__Filter filter)
{
    if (view->has_pid) {
        filter.pids = &view->pid;
        filter.n_pids = 1;
    }
    Pmcd__Report report = PMCD__REPORT__INIT;
    report.filter = &filter;
    report.by =
        view->level == TOP_PROCESSES ? PMCD__REPORT__BY__PROCESS : PMCD__REPORT__BY__FUNCTION;
    Pmcd__Tree tree = PMCD__TREE__INIT;
    tree.filter = &filter;
    tree.callers = wire_bytes(view->function);
    tree.least_share = least_caller_share;
    tree.limit = MOST_ROWS;
    tree.fold = true;
    branches_release(&view->branches);
    answer_release(&view->answer);
    view->trouble.code = 0;
    if (answer_fetch(&view->answer, source,
                     view->level == TOP_CALLERS ? WIRE_REQUEST(TREE, tree, &tree)
                                                : WIRE_REQUEST(REPORT, report, &report),
                     &view->trouble) < 0)
        answer_release(&view->answer);
    if (view->level == TOP_CALLERS)
        branches_draw(&view->answer, &view->branches);
    top_view_arrange(view);
}

void top_view_release(struct top_view *view)
{
    free_rows(view);
    answer_release(&view->answer);
    branches_release(&view->branches);
    free(view->process);
    free(view->function);
    *view = (struct top_view){0};
}
