#include "inspect/child/bare.h"

#include "base/scope.h"

enum { LONGEST_ENTRY_CODE = 96 };

/* The loader's entry point has no CFI to say that it is the outermost frame. */
static bool is_entry_code(struct binary *binary, uint64_t address)
{
    uint64_t entry = binary->file->header.e_entry;
    if (!entry || address - entry >= LONGEST_ENTRY_CODE)
        return false;
    for (; entry < address; entry++) {
        AUTO_FREE Dwarf_Frame *frame = binary_frame(binary, entry);
        if (frame)
            return false;
    }
    return true;
}

uint64_t bare_rule(struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    rule_draft_begin(draft, is_entry_code(binary, address) ? RULE_OUTERMOST : RULE_FRAME_POINTER, 0,
                     0);
    return address + 1;
}
