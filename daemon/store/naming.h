/* Asks the inspector about a segment's new code, and fills in the names as they come back. */
#pragma once

#include "base/cursor.h"
#include "store/segment.h"

void naming_ask(struct segment *segment);
/*
 * Asks again, now and then, about code on which an inspector failed, and about generated code: some
 * runtimes write their map late or at exit.
 */
void naming_retry(struct segment *segment, bool is_last);
/*
 * Checks a reply to INSPECT_NAMES about these frames of one module, and applies it only if all of
 * it is well-formed.
 */
bool naming_apply(struct segment *segment, uint32_t module, const uint32_t *frames, size_t count,
                  struct cursor reply);
