/* What a runtime keeps about a process in an inspector, from one question to the next. */
#pragma once

#include <stddef.h>

#include "runtime/memory.h"

/*
 * Zeroed at first, and again after many other processes have been asked about. `release` frees what
 * it points to, and may be NULL.
 */
void *process_state_get(const struct memory *memory, size_t size, void (*release)(void *state));
