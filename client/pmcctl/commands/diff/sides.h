/* The two sides of a comparison: recordings, windows of one, or files. */
#pragma once

#include "pmcctl/source/answer.h"

/* Closed when zeroed. */
struct sides {
    Pmcd__Filter base, filter;
    struct source source;      /* which compares them */
    struct source base_source; /* open only if the base is in another database */
    char *files[2];            /* of the base and the other, or NULL */
};

int sides_open(struct sides *sides, const struct options *options, struct error *error);
/* Returns whether they have counts in place of samples, or fails if they cannot be compared. */
int sides_check(struct sides *sides, const struct options *options, struct error *error);
/* For when one of those two has failed: says so better if the cause is a missing file. */
int sides_explain_absence(const struct options *options, struct error *error);
void sides_close(struct sides *sides);

static inline struct source *sides_base_source(struct sides *sides)
{
    return sides->base_source.db ? &sides->base_source : &sides->source;
}
