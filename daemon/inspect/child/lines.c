#include "inspect/child/lines.h"

#include <dwarf.h>

enum { MAX_NESTING = 256, MAX_OVERLAP = 8 };

static void add_ranges(scope_ranges *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end) /* the linker moves what it discards to 0 or 1 */
            vec_add(ranges, {start, end, *die});
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct scope_range *)a)->start, ((const struct scope_range *)b)->start);
}

static Dwarf_Die *find_range(const scope_ranges *ranges, uint64_t address)
{
    size_t after = vec_count_while(ranges, range, range->start <= address);
    for (size_t back = 1; back <= after && back <= MAX_OVERLAP; back++)
        if (address < ranges->at[after - back].end)
            return &ranges->at[after - back].die;
    return NULL;
}

static void load_units(struct lines *lines, Dwarf *dwarf)
{
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_ranges(&lines->units, &die);
    vec_sort(&lines->units, compare_ranges);
    lines->loaded = true;
}

/* Definitions can sit in namespaces, in types (Rust), and in other functions (lambdas). */
static void collect_functions(scope_ranges *ranges, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die;
    for (int none = depth > MAX_NESTING || dwarf_child(parent, &die); !none;
         none = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram)
            add_ranges(ranges, &die);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
            tag == DW_TAG_class_type || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type)
            collect_functions(ranges, &die, depth + 1);
    }
}

static Dwarf_Die *find_function(struct lines *lines, Dwarf_Die *unit, uint64_t address)
{
    scope_ranges *ranges = map_get_pointer(&lines->functions, (uintptr_t)unit->cu, 0);
    if (!ranges) {
        ranges = NEW(scope_ranges);
        collect_functions(ranges, unit, 0);
        vec_sort(ranges, compare_ranges);
        map_put_pointer(&lines->functions, (uintptr_t)unit->cu, 0, ranges);
    }
    return find_range(ranges, address);
}

/* Finds the call inlined directly into `parent` that covers the address. */
static bool find_inlined(Dwarf_Die *parent, uint64_t address, unsigned depth, Dwarf_Die *found)
{
    Dwarf_Die die;
    for (int none = depth > MAX_NESTING || dwarf_child(parent, &die); !none;
         none = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
            *found = die;
            return true;
        }
        /* A block's own ranges are often missing or too narrow. */
        if (tag == DW_TAG_lexical_block && find_inlined(&die, address, depth + 1, found))
            return true;
    }
    return false;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : absent;
}

/* In C a linkage name is only an assembler's alias, such as glibc's __GI_ names. */
static const char *name_of(Dwarf_Die *die)
{
    const char *linkage =
        string_of(die, DW_AT_linkage_name) ?: string_of(die, DW_AT_MIPS_linkage_name);
    bool is_mangled = linkage && linkage[0] == '_' && (linkage[1] == 'Z' || linkage[1] == 'R');
    return is_mangled ? linkage : string_of(die, DW_AT_name) ?: linkage;
}

size_t lines_find(struct lines *lines, Dwarf *dwarf, uint64_t address,
                  struct place places[SCHEMA_MAX_INLINED])
{
    if (dwarf && !lines->loaded)
        load_units(lines, dwarf);
    Dwarf_Die *unit = find_range(&lines->units, address);
    if (!unit)
        return 0;
    Dwarf_Die scopes[SCHEMA_MAX_INLINED], deeper, *function = find_function(lines, unit, address);
    size_t count = 1;
    if (function)
        scopes[0] = *function;
    bool is_cut = false;
    while (function && !is_cut && find_inlined(&scopes[count - 1], address, 0, &deeper))
        if (!(is_cut = count == SCHEMA_MAX_INLINED))
            scopes[count++] = deeper;

    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(unit, &files, NULL);
    Dwarf_Line *row = is_cut ? NULL : dwarf_getsrc_die(unit, address);
    int line = 0;
    dwarf_lineno(row, &line);
    struct place place = {NULL, string_of(unit, DW_AT_comp_dir),
                          row ? dwarf_linesrc(row, NULL, NULL) : NULL, MAX(line, 0)};
    /* Each function is at the line where it calls the next. */
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *scope = &scopes[count - 1 - i];
        place.function = function ? name_of(scope) : NULL;
        places[i] = place;
        if (i + 1 < count) {
            place.file =
                dwarf_filesrc(files, number_of(scope, DW_AT_call_file, SIZE_MAX), NULL, NULL);
            place.line = number_of(scope, DW_AT_call_line, 0);
        }
    }
    return count;
}

void lines_free(struct lines *lines)
{
    map_each(slot, &lines->functions) {
        vec_free((scope_ranges *)slot->pointer);
        free(slot->pointer);
    }
    map_free(&lines->functions);
    vec_free(&lines->units);
    lines->loaded = false;
}
