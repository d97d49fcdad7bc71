/* Shorthands for reading libdw's debugging information entries (DIEs). */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

enum { DIE_MAX_NESTING = 256 };

/* `child` is a Dwarf_Die of the caller's. */
#define die_each_child(child, parent) \
    for (int none_ = dwarf_child(parent, child); !none_; none_ = dwarf_siblingof(child, child))

/* Its own, or that of the declaration or inlinable function that it stands for; or NULL. */
static inline const char *die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static inline Dwarf_Word die_number(Dwarf_Die *die, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : absent;
}

/* An offset into another section, as written. libdw would add a base to some, or refuse them. */
static inline Dwarf_Word die_offset(Dwarf_Die *die, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    uint8_t size = 0;
    if (!dwarf_attr(die, name, &attribute))
        return absent;
    dwarf_cu_info(die->cu, NULL, NULL, NULL, NULL, NULL, NULL, &size);
    if (attribute.form == DW_FORM_sec_offset)
        attribute.form = size == 8 ? DW_FORM_data8 : DW_FORM_data4;
    if (attribute.form == DW_FORM_rnglistx)
        attribute.form = DW_FORM_udata;
    attribute.code = DW_AT_const_value;
    Dwarf_Word offset;
    return dwarf_formudata(&attribute, &offset) == 0 ? offset : absent;
}

/* `target` may be `die` itself. */
static inline bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    Dwarf_Die found;
    if (!dwarf_formref_die(dwarf_attr(die, name, &attribute), &found))
        return false;
    *target = found;
    return true;
}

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
