/*
 * Names for functions that DWARF gives no mangled name, as gcc does for all that are private to a
 * file. They are spelled as the demangler would, so that a function that is inlined in some places
 * and called in others has one name.
 */
#pragma once

#include "inspect/child/die_parents.h"

/* Empty when zeroed. */
struct qualified_names {
    struct die_parents parents;
    struct map known; /* a declaration -> its name */
};

/* It belongs to `names`. NULL where the plain name is all that there is to say, as in C. */
const char *qualified_name(struct qualified_names *names, Dwarf_Die *function);
void qualified_names_free(struct qualified_names *names);
