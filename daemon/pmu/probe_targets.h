/* Sets a plan's uprobes in one process: those that were named, and those of the heap. */
#pragma once

#include "pmu/plan.h"
#include "pmu/probe_files.h"

typedef VEC(int) link_list;

/* The caller sets the first two fields, and zeroes the rest. Closing a link removes its probe. */
struct probe_target {
    uint32_t pid;         /* 0 for the whole machine; of a command, that is for its heap alone */
    bool is_only_trial;   /* nothing is set */
    uint64_t start_ticks; /* the caller's own */
    link_list links;
    link_list allocator; /* those in its own malloc and free, which cost far more */
};

/* With `may_trace_allocator` unset, a process without pmcd's library gets none for the heap. */
int probe_target_open(struct probe_target *target, const struct plan *plan,
                      struct probe_files *files, bool may_trace_allocator, struct error *error);
void link_list_close(link_list *links);
