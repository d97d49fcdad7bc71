#include "inspect/child/die_parents.h"

#include "base/mem.h"

struct family {
    void *child, *parent; /* the DIEs' places in their section */
};

struct unit_index {
    VEC(struct family) nested; /* by child */
    bool has_types;
};

static void index_children(struct unit_index *index, Dwarf_Die *parent, void *scope, unsigned depth)
{
    Dwarf_Die die;
    die_each_child(&die, parent) {
        int tag = dwarf_tag(&die);
        index->has_types = index->has_types || tag == DW_TAG_namespace || die_is_class(tag) ||
                           tag == DW_TAG_imported_unit || tag == DW_TAG_base_type ||
                           tag == DW_TAG_formal_parameter;
        if (!die_is_scope(tag))
            continue;
        if (scope && tag != DW_TAG_lexical_block)
            vec_add(&index->nested, {die.addr, scope});
        if (depth < DIE_MAX_NESTING)
            index_children(index, &die, tag == DW_TAG_lexical_block ? scope : die.addr, depth + 1);
    }
}

static const struct unit_index *index_of(struct die_parents *parents, Dwarf_Die *die)
{
    struct unit_index *index = map_get_pointer(&parents->units, (uintptr_t)die->cu, 0);
    if (index)
        return index;
    index = NEW(struct unit_index);
    map_put_pointer(&parents->units, (uintptr_t)die->cu, 0, index);
    Dwarf_Die top;
    if (dwarf_diecu(die, &top, NULL, NULL)) {
        index->has_types = dwarf_tag(&top) == DW_TAG_partial_unit;
        index_children(index, &top, NULL, 0);
    }
    return index;
}

bool die_parent(struct die_parents *parents, Dwarf_Die *die, Dwarf_Die *parent)
{
    const struct unit_index *index = index_of(parents, die);
    size_t at = vec_count_while(&index->nested, each, each->child < die->addr);
    return at < index->nested.len && index->nested.at[at].child == die->addr &&
           dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), index->nested.at[at].parent, parent);
}

bool die_unit_has_types(struct die_parents *parents, Dwarf_Die *die)
{
    return index_of(parents, die)->has_types;
}

void die_parents_free(struct die_parents *parents)
{
    map_each(slot, &parents->units) {
        vec_free(&((struct unit_index *)slot->pointer)->nested);
        free(slot->pointer);
    }
    map_free(&parents->units);
}
