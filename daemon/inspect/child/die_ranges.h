/*
 * The code that a DIE covers. libdw cannot read the lists of a split unit that it did not open
 * itself, and does not tell which ranges are counted from the address of discarded code.
 */
#pragma once

#include "base/cursor.h"
#include "base/mem.h"
#include "inspect/child/die.h"

/* What one unit's range lists refer to. */
struct range_lists {
    struct cursor lists;     /* .debug_rnglists, or before DWARF 5 .debug_ranges */
    struct cursor addresses; /* the unit's part of .debug_addr */
    uint64_t index;          /* where in `lists` the unit's table of offsets is */
    uint64_t base_address;
    uint16_t version;
    uint8_t address_size, offset_size;
};

struct code_range {
    uint64_t start, end;
};
typedef VEC(struct code_range) code_ranges;

/* Replaces the content of `ranges`. Code that the linker discarded is left out. */
void die_ranges(Dwarf_Die *die, const struct range_lists *unit, code_ranges *ranges);
