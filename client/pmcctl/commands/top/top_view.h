/* What 'pmcctl top' shows: one level of its drill-down, as rows. */
#pragma once

#include "pmcctl/print/branches.h"

enum top_level { TOP_PROCESSES, TOP_FUNCTIONS, TOP_CALLERS };
enum top_order { ORDER_SELF, ORDER_TOTAL, ORDER_NAME, ORDERS };
enum { TOP_LONGEST_FILTER = 64 };

struct top_row {
    char *name, *module, *language;
    int64_t self, total, pid;
    int level;     /* of a caller */
    size_t number; /* in the answer */
};

struct top_view {
    enum top_level level;
    enum top_order order;
    uint32_t pid; /* if `has_pid` */
    bool has_pid;
    char *process, *function; /* what was chosen on the way here; owned */
    char filter[TOP_LONGEST_FILTER];

    struct answer answer;
    branch_list branches; /* of callers */
    struct error trouble; /* why there is no answer */
    VEC(struct top_row) rows;
    size_t cursor, first_shown;
    bool has_moved; /* so the cursor stays with its row when the order changes */
};

void top_view_fetch(struct top_view *view, struct source *source, Pmcd__Filter filter);
/* Makes the rows anew from the answer, by `order` and `filter`. */
void top_view_arrange(struct top_view *view);
void top_view_release(struct top_view *view);
