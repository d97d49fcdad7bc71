/*
 * Bounds the memory that SQLite takes on behalf of one thread. Its own limit is for the whole
 * process, where one greedy query would starve the others and the writer.
 */
#pragma once

#include <stdint.h>

/* Must come before any other use of SQLite. Without it, limits have no effect. */
void budget_install(void);
/* What this thread may allocate from now on; 0 for no limit. */
void budget_limit(uint64_t bytes);
