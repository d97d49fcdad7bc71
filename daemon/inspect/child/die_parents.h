/* The scope that a function or a type is declared in. DWARF only links parents to children. */
#pragma once

#include "base/map.h"
#include "inspect/child/die.h"

/* Empty when zeroed. It indexes each unit that it is asked about. */
struct die_parents {
    struct map units; /* Dwarf_CU -> its index */
};

/* Blocks are skipped. False at the top of a unit. `parent` may be `die` itself. */
bool die_parent(struct die_parents *parents, Dwarf_Die *die, Dwarf_Die *parent);
/* False for a unit from `-g1` or `-gline-tables-only`, which leave out scopes and parameters. */
bool die_unit_has_types(struct die_parents *parents, Dwarf_Die *die);
void die_parents_free(struct die_parents *parents);
