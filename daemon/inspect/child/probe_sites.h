/* Finds where in a file a function begins, or a USDT probe lies. */
#pragma once

#include "base/buffer.h"
#include "inspect/child/binary.h"

/* Answers INSPECT_PROBE, and returns its status. */
int probe_sites_answer(struct binary *binary, const struct inspect_request *request,
                       const uint64_t *question, struct buffer *reply);
