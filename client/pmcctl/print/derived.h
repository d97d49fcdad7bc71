/* Figures that follow from counts, such as instructions a cycle. */
#pragma once

#include "pmcctl/source/answer.h"

struct derived {
    const char *key;   /* for JSON; NULL for a mere rate */
    const char *words; /* for people, after the number; NULL if there is no figure */
    double value;
};

/* The figure that belongs beside one row of a table of totals, if its inputs are there. */
struct derived derived_for(const struct answer *totals, const Pmcd__Row *row, int64_t elapsed_ns);
bool derived_is_unsupported(const struct answer *counts, const Pmcd__Row *row);
