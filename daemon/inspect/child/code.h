/* What can be read off machine code where tables are silent. One file per architecture. */
#pragma once

#include "base/cursor.h"

extern const unsigned code_ifunc_relocation;

struct code_stub {
    uint64_t slot;  /* the GOT slot that it jumps through, or 0 */
    size_t length;  /* up to the end of that jump */
    bool has_index; /* or else it passes the lazy binder the index of its relocation */
    uint32_t index;
};

/* Decodes the PLT entry that `code` starts with, which lies at `address`. */
struct code_stub code_read_stub(struct cursor code, uint64_t address);
