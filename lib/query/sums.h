/* Adds steps of sums to a profile. */
#pragma once

#include "query/sum_dictionary.h"

/* The caller sets the first field, and zeroes the rest. */
struct sum_reader {
    struct profile *profile;
    struct sum_dictionary dictionaries[SUM_LEVELS]; /* the latest of each */
    sqlite3_stmt *rows;
    const struct sum_step *step;
};

#define AUTO_SUM_READER CLEANUP(sum_reader_release) struct sum_reader

/* The part of the step that is of the selection's event and passes its filter. */
int sum_reader_add(struct sum_reader *reader, const struct sum_step *step);
void sum_reader_release(struct sum_reader *reader);
