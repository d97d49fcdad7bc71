/* The filter by cgroup. It takes globs and all that `record -G` does, and includes what is below.
 */
#pragma once

#include <stdbool.h>

#include "base/mem.h"

/* A cgroup passes if its path matches any of them, as text_matches has it; or if there is none. */
typedef VEC(char *) cgroup_filter;

/* `typed` is clean text, or NULL for no filter. */
cgroup_filter cgroup_filter_of(const char *typed, bool is_exact);
bool cgroup_filter_passes(const cgroup_filter *filter, const char *path);
void cgroup_filter_release(cgroup_filter *filter);
