/* Rules for code that has no CFI. */
#pragma once

#include "inspect/child/binary.h"
#include "inspect/child/rule_draft.h"

/* Fills `draft` for an address that no CFI covers, and returns the address where that ends. */
uint64_t no_cfi_rule(struct binary *binary, uint64_t address, struct rule_draft *draft);
/* Where the next function starts, if only NOPs lie between the last one's end, here, and it; or 0.
 */
uint64_t no_cfi_end_of_nops(struct binary *binary, uint64_t address);
