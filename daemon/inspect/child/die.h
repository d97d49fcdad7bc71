/* Shorthands for reading libdw's debugging information entries (DIEs). */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

enum { DIE_MAX_NESTING = 256, DIE_MAX_ORIGINS = 16 };

/* `child` is a Dwarf_Die of the caller's. */
#define die_each_child(child, parent) \
    for (int none_ = dwarf_child(parent, child); !none_; none_ = dwarf_siblingof(child, child))

Dwarf_Word die_number(Dwarf_Die *die, unsigned name, Dwarf_Word absent);
/* An offset into another section, as written. libdw would add a base to some, or refuse them. */
Dwarf_Word die_offset(Dwarf_Die *die, unsigned name, Dwarf_Word absent);
/* `target` may be `die` itself. */
bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target);
/* Steps from an instance of a function to its definition, or from that to its declaration. */
bool die_follow_origin(Dwarf_Die *die);
/* Its own, or that of one of its origins; or NULL. */
const char *die_string(Dwarf_Die *die, unsigned name);

static inline bool die_is_class(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type;
}

/* Functions can sit in namespaces, in types, and in other functions (lambdas). */
static inline bool die_is_scope(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
           tag == DW_TAG_lexical_block || die_is_class(tag);
}
