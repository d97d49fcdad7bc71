/*
 * On some kernels, reading user memory from a perf interrupt can hang the whole machine: the copy's
 * check takes a lock that the interrupted code may hold. That cannot be probed safely.
 */
#pragma once

#include <sys/utsname.h>

#include "base/error.h"

/* Fails unless the kernel is known to be free of that, and new enough for the program. */
int kernel_version_check(const struct utsname *system, struct error *error);
