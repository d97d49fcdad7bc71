/* The library with which a program samples its own heap. */
#pragma once

#include "pmcctl/source/source.h"

/* If the events have alloc, sets `path` to a new string: the library that goes with this pmcctl. */
int heap_library_find(const Pmcd__Start *start, bool is_for_command, char **path,
                      struct error *error);
/* Has the commands that are launched from now on preload it. Fails for a program that would not. */
int heap_library_preload(const char *path, const char *program, uint64_t hz, struct error *error);
