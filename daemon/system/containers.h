/*
 * A container's name, from the files that its runtime keeps. No runtime is ever asked. Only files
 * that none but root can have written are parsed, and only the name is kept of them.
 */
#pragma once

#include <stdbool.h>

/* Whether there can be anything to find. This reads no file. */
bool containers_may_know(const char *cgroup);
/* A new string of untrusted bytes, or NULL. It may wait for a disk. */
char *containers_find_name(const char *cgroup);
