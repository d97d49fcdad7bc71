/* Fills in from /proc what no event told us: what ran before we looked, and what we missed. */
#pragma once

#include "base/units.h"
#include "track/table.h"

/*
 * Brings the table's view of a process in line with /proc, adding it if it is new. Changes are
 * dated `since`. Returns its present image, or NULL if it is gone.
 */
struct image *census_check(struct table *table, uint32_t pid, int64_t since);
/* Adds the mappings that /proc shows and the image lacks, and its exe if that is unknown. */
void census_read_maps(struct table *table, struct image *image, int64_t since);
/* Looks for code that ran at an unknown address: mremap leaves no record. True if it is found. */
bool census_find_code(struct table *table, struct image *image, uint64_t address, int64_t time);
/* Tries again, ever less often, for a module that the catalog has missed. True if it is replaced.
 */
bool census_retry_code(struct table *table, struct image *image, struct module *missed);
/* Keeps up with moves between cgroups, which no event tells of. The image was seen at `time`. */
void census_follow_cgroup(struct table *table, struct image *image, int64_t time);
/* Likewise for a sample, whose cgroup has this id, or 0 if it does not say. Returns the cgroup as
 * table_task_in takes it, valid until the next call. */
const char *census_sampled_cgroup(struct table *table, struct thread *thread, uint64_t id,
                                  int64_t time);
/* Reads the uid, cgroup and arguments of the images that want them. */
void census_read_details(struct table *table);
