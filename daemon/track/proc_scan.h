/* Fills in from /proc what no event told us: what ran before we looked, and what we missed. */
#pragma once

#include "track/context.h"

/*
 * Brings the table's view of a process in line with /proc, adding it if it is new. Changes are
 * dated `since`. Returns its present image, or NULL if it is gone.
 */
struct image *proc_scan_process(struct track_context *context, uint32_t pid, int64_t since);
/* Reads the uid, cgroup and arguments of the images that want them. */
void proc_scan_details(struct track_context *context);
/* Where users are the target: reads its uid again now and then, unless the connector tells it. */
void proc_scan_follow_uid(struct track_context *context, struct image *image, int64_t time);
