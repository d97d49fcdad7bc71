/*
 * On some kernels, reading user memory from a perf interrupt can hang the whole machine: the copy's
 * check takes a lock that the interrupted code may hold. That cannot be probed safely.
 */
#pragma once

#include <stdbool.h>
#include <sys/utsname.h>

#include "base/error.h"

/* Fails unless the kernel is known to be free of that, and new enough for the program. */
int kernel_version_check(const struct utsname *system, struct error *error);
/* What the tracing programs need besides. */
int kernel_version_check_tracing(const struct utsname *system, bool has_uprobes,
                                 struct error *error);
/* Whether a return probe makes a system call of its own, for which a seccomp filter may kill. */
bool kernel_version_filters_returns(const struct utsname *system);
/* Whether a uprobe needs no perf event. Earlier ones that allow that miss a process's other
 * threads. */
bool kernel_version_links_uprobes(const struct utsname *system);
