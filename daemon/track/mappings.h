/* Finds the module behind each mapping of an image, and the mappings that no record told of. */
#pragma once

#include "track/context.h"

/* `is_new` tells a record of the mmap itself from a line of /proc. */
void mappings_add(struct track_context *context, struct image *image, uint32_t tid,
                  struct map_record *record, int64_t time, bool is_new);
/* table_inherit, after which the child's generated code is its own. */
void mappings_inherit(struct track_context *context, struct image *child, struct image *parent);
/* Adds those that /proc shows and the image lacks, and its exe if that is unknown. */
void mappings_read(struct track_context *context, struct image *image, int64_t since);
/* Looks for code that ran at an unknown address: mremap leaves no record. True if it is found. */
bool mappings_search(struct track_context *context, struct image *image, uint64_t address,
                     int64_t time);
/* Tries again, ever less often, for a module that the catalog has missed. True if that works. */
bool mappings_retry(struct track_context *context, struct image *image, struct module *missed);
/* Whether /proc shows another program by now. */
bool mappings_show_exec(const struct track_context *context, const struct image *image);
