/* Asking for a binary's separate debug file and its dwz supplement, and refusing the wrong ones. */
#pragma once

#include "base/buffer.h"
#include "inspect/child/binary.h"

/* Writes what INSPECT_WISH carries, if a file is lacking that has not been asked for of late. */
bool debug_file_wish(struct binary *binary, bool needs_lines, struct buffer *reply);
/* Takes over `fd`. Returns whether it is the file that was wished for. */
bool debug_file_offer(struct binary *binary, int fd);
