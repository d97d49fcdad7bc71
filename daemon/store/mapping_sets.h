/*
 * The mappings that the forked processes of one segment began with. A parent's first snapshot is
 * stored whole, and each later one as a new version with just the rows that differ. So a child
 * takes one small row, however much it inherits.
 */
#pragma once

#include "store/writer.h"

struct segment;

/* Empty when zeroed. */
struct mapping_sets {
    VEC(struct mapping_set) sets;
    struct map numbers;  /* family -> index in `sets` + 1 */
    struct map versions; /* a snapshot's serial -> its version */
    size_t size;         /* in mappings and versions, for the segment's bound */

    /* Not yet committed: */
    VEC(struct set_mapping) changes;
    size_t sets_written;
};

/* Fills in the row's set and version. */
void mapping_sets_add(struct segment *segment, struct inheritance_row *row);
/* Writes what changed. Until mapping_sets_committed, a later call writes it all again. */
void mapping_sets_write(const struct segment *segment);
void mapping_sets_committed(struct mapping_sets *sets);
void mapping_sets_release(struct mapping_sets *sets);
