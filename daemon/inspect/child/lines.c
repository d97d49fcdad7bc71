#include "inspect/child/lines.h"

#include "demangle/demangle.h"

enum { MAX_OVERLAP = 4096 };

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct unit_range *)a)->start, ((const struct unit_range *)b)->start);
}

static void add_unit(struct lines *lines, Dwarf_Die *die)
{
    struct unit unit;
    unit_init(&unit, &lines->sections, die);
    die_ranges(die, &unit.ranges, &lines->scratch);
    vec_each(range, &lines->scratch)
        vec_add(&lines->ranges, {range->start, range->end, 0, lines->units.len});
    if (lines->scratch.len)
        vec_add(&lines->units, unit);
}

void lines_load(struct lines *lines, struct elf_file *file)
{
    if (lines->loaded)
        return;
    Dwarf *dwarf = elf_file_dwarf(file);
    unit_read_sections(&lines->sections, file);
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;)
        /* libdw takes a skeleton of DWARF 4 for a split unit if it has children. */
        if (type == DW_UT_compile || type == DW_UT_skeleton || type == DW_UT_split_compile)
            add_unit(lines, &die);
    vec_sort(&lines->ranges, compare_ranges);
    uint64_t reach = 0;
    vec_each(range, &lines->ranges)
        range->reach = reach = MAX(reach, range->end);
    lines->loaded = true;
}

/*
 * bfd and gold let every unit that had a copy of an inline function describe the one that was kept,
 * which is the first unit's.
 */
struct unit *lines_unit(struct lines *lines, uint64_t address)
{
    const struct unit_range *found = NULL;
    size_t after = vec_count_while(&lines->ranges, range, range->start <= address);
    for (size_t back = 1; back <= MIN(after, MAX_OVERLAP); back++) {
        const struct unit_range *range = &lines->ranges.at[after - back];
        if (range->reach <= address || (found && range->start < found->start))
            break;
        if (address < range->end && (!found || range->unit < found->unit))
            found = range;
    }
    return found ? &lines->units.at[found->unit] : NULL;
}

static bool covers(struct lines *lines, const struct unit *unit, Dwarf_Die *die, uint64_t address)
{
    die_ranges(die, &unit->ranges, &lines->scratch);
    vec_each(range, &lines->scratch)
        if (range->start <= address && address < range->end)
            return true;
    return false;
}

/* Finds the call inlined directly into `parent` that covers the address. */
static bool find_inlined(struct lines *lines, const struct unit *unit, Dwarf_Die *parent,
                         uint64_t address, unsigned depth, Dwarf_Die *found)
{
    Dwarf_Die die;
    die_each_child(&die, parent) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine && covers(lines, unit, &die, address)) {
            *found = die;
            return true;
        }
        /* A block's own ranges are often missing or too narrow. */
        if (tag == DW_TAG_lexical_block && depth < DIE_MAX_NESTING &&
            find_inlined(lines, unit, &die, address, depth + 1, found))
            return true;
    }
    return false;
}

/* In C a linkage name is only an assembler's alias, such as glibc's __GI_ names. */
static const char *name_of(struct lines *lines, Dwarf_Die *die, bool needs_scope)
{
    const char *linkage =
        die_string(die, DW_AT_linkage_name) ?: die_string(die, DW_AT_MIPS_linkage_name);
    if (linkage && demangle_is_mangled(linkage))
        return linkage;
    return (needs_scope ? qualified_name(&lines->names, die) : NULL) ?: die_string(die, DW_AT_name) ?: linkage;
}

static unsigned find_start_line(const Dwarf_Die *function)
{
    Dwarf_Die die = *function;
    for (unsigned depth = 0; depth < DIE_MAX_NESTING; depth++) {
        unsigned line = die_number(&die, DW_AT_decl_line, 0);
        if (line || !die_follow_origin(&die))
            return line;
    }
    return 0;
}

size_t lines_find(struct lines *lines, uint64_t address, const struct symbol *symbol,
                  struct place places[STACK_MAX_INLINED])
{
    struct unit *unit = lines_unit(lines, address);
    if (!unit)
        return 0;
    struct unit_match match = unit_find(unit, address, symbol);
    Dwarf_Die scopes[STACK_MAX_INLINED], deeper;
    size_t count = 1;
    if (match.function)
        scopes[0] = *match.function;
    bool is_cut = false;
    while (match.function && !is_cut &&
           find_inlined(lines, unit, &scopes[count - 1], address, 0, &deeper))
        if (!(is_cut = count == STACK_MAX_INLINED))
            scopes[count++] = deeper;

    struct place place = {.directory = die_string(&unit->die, DW_AT_comp_dir)};
    if (match.sequence) {
        const struct line_row *row = line_sequence_row(match.sequence, address);
        place.file = line_table_path(&unit->lines, row->file);
        place.line = row->line;
    }
    /* Each function is at the line where it calls the next. */
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *scope = &scopes[count - 1 - i], *callee = i ? scope + 1 : &deeper;
        if (i || is_cut) {
            place.file =
                line_table_path(&unit->lines, die_number(callee, DW_AT_call_file, UINT64_MAX));
            place.line = die_number(callee, DW_AT_call_line, 0);
        }
        bool is_outer = i + 1 == count;
        place.is_folded = is_outer && match.function && match.is_folded;
        place.function =
            match.function ? name_of(lines, scope, !is_outer || !symbol || place.is_folded) : NULL;
        place.is_folded &= place.function != NULL;
        place.start_line = match.function ? find_start_line(scope) : 0;
        places[i] = place;
    }
    return count;
}

void lines_free(struct lines *lines)
{
    vec_each(unit, &lines->units)
        unit_release(unit);
    vec_free(&lines->units);
    vec_free(&lines->ranges);
    vec_free(&lines->scratch);
    qualified_names_free(&lines->names);
    lines->loaded = false;
}
