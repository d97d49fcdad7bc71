#include "inspect/child/die.h"

Dwarf_Word die_number(Dwarf_Die *die, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : absent;
}

/* Has libdw read an attribute's bytes as a plain number of the given form. */
static Dwarf_Word read_as(Dwarf_Attribute attribute, unsigned form, Dwarf_Word absent)
{
    attribute.code = DW_AT_const_value;
    attribute.form = form;
    Dwarf_Word number;
    return dwarf_formudata(&attribute, &number) == 0 ? number : absent;
}

Dwarf_Word die_offset(Dwarf_Die *die, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    if (!dwarf_attr(die, name, &attribute))
        return absent;
    if (attribute.form != DW_FORM_sec_offset)
        return read_as(attribute,
                       attribute.form == DW_FORM_rnglistx ? DW_FORM_udata : attribute.form, absent);
    uint8_t size = 0;
    dwarf_cu_info(die->cu, NULL, NULL, NULL, NULL, NULL, NULL, &size);
    return read_as(attribute, size == 8 ? DW_FORM_data8 : DW_FORM_data4, absent);
}

bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute link;
    Dwarf_Die found;
    if (!dwarf_attr(die, name, &link))
        return false;
    /* libdw 0.188 would look for these in the same file, and find something else. */
    if (link.form == DW_FORM_ref_sup4 || link.form == DW_FORM_ref_sup8) {
        unsigned form = link.form == DW_FORM_ref_sup8 ? DW_FORM_data8 : DW_FORM_data4;
        if (!dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(die->cu)), read_as(link, form, UINT64_MAX),
                          &found))
            return false;
    } else if (!dwarf_formref_die(&link, &found)) {
        return false;
    }
    *target = found;
    return true;
}

bool die_follow_origin(Dwarf_Die *die)
{
    return die_follow(die, DW_AT_abstract_origin, die) || die_follow(die, DW_AT_specification, die);
}

const char *die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Die origin = *die;
    Dwarf_Attribute attribute;
    for (int links = 0; !dwarf_attr(&origin, name, &attribute); links++)
        if (links == DIE_MAX_ORIGINS || !die_follow_origin(&origin))
            return NULL;
    return dwarf_formstring(&attribute);
}
