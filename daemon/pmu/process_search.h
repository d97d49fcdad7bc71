/* Finds the processes of a target that does not list them all, also as they fork meanwhile. */
#pragma once

#include "base/intern.h"
#include "pmu/plan.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct process_search {
    const struct plan *plan;
    int proc;
    id_list found;       /* those that lived at the latest update, sorted */
    bool has_left_out;   /* a descendant that the plan's owner may not measure */
    struct map verdicts; /* by pid */
    struct intern names; /* that did not match */
    unsigned updates;
};

void process_search_update(struct process_search *search);
/* The error for having found none. */
int process_search_explain(const struct process_search *search, struct error *error);
void process_search_release(struct process_search *search);
