/* The functions and lines of one compilation unit, each read when first needed. */
#pragma once

#include "inspect/child/die_ranges.h"
#include "inspect/child/line_table.h"
#include "inspect/child/split_unit.h"
#include "inspect/child/symbols.h"

struct unit_sections {
    struct line_sections lines;
    struct cursor addresses, range_lists, old_range_lists;
};

struct function_range {
    uint64_t start, end;
    uint64_t reach; /* the furthest end of this range and all before it */
    Dwarf_Die die;
};

struct unit {
    const struct unit_sections *sections;
    Dwarf_Die die; /* with split DWARF, the skeleton */
    struct range_lists ranges;
    struct split_unit split;
    struct elf_file *split_file; /* its .dwo file, unless it is in a package */
    uint64_t search_round;       /* in which that was last asked for */

    bool has_lines, has_functions;
    struct line_table lines;
    VEC(struct function_range) functions;
};

/* What a unit has for one address. Either pointer may be NULL. */
struct unit_match {
    Dwarf_Die *function;
    const struct line_sequence *sequence;
    bool is_folded; /* the linker has given several of its functions this code */
};

void unit_read_sections(struct unit_sections *sections, const struct elf_file *file);
void unit_init(struct unit *unit, const struct unit_sections *sections, Dwarf_Die *die);
void unit_release(struct unit *unit);

/* The name of its .dwo file, if it has one that is not loaded; else NULL. */
const char *unit_missing_split(struct unit *unit);
/* Returns whether the file has this unit's split part. If so, it must outlive the unit. */
bool unit_add_split(struct unit *unit, struct elf_file *file);
/* `symbol` is the one that the address belongs to, or NULL. */
struct unit_match unit_find(struct unit *unit, uint64_t address, const struct symbol *symbol);
