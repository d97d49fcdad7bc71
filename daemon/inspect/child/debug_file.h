/* Asking for a binary's debug file, dwz supplement and split DWARF, and refusing wrong ones. */
#pragma once

#include "base/buffer.h"
#include "inspect/child/binary.h"

/* Writes what INSPECT_NEED_DEBUG_FILE carries, if a file is lacking that this round has not asked
 * for. */
bool debug_file_ask(struct binary *binary, const struct inspect_request *request,
                    const uint64_t *offsets, struct buffer *reply);
bool debug_file_is_missing(const struct binary *binary);
/* Takes over `fd`. Returns whether it is the file that was asked for. */
bool debug_file_offer(struct binary *binary, int fd);
