#include "inspect/child/unit.h"

#include "base/text.h"
#include "inspect/child/dwarf_bytes.h"
#include "inspect/child/sections.h"

enum { MAX_OVERLAP = 1024 };

void unit_read_sections(struct unit_sections *sections, const struct elf_file *file)
{
    *sections = (struct unit_sections){.lines = {sections_content(file, ".debug_line"),
                                                 sections_content(file, ".debug_str"),
                                                 sections_content(file, ".debug_line_str")},
                                       .addresses = sections_content(file, ".debug_addr"),
                                       .range_lists = sections_content(file, ".debug_rnglists"),
                                       .old_range_lists = sections_content(file, ".debug_ranges")};
}

void unit_init(struct unit *unit, const struct unit_sections *sections, Dwarf_Die *die)
{
    *unit = (struct unit){sections, *die};
    struct range_lists *ranges = &unit->ranges;
    dwarf_cu_info(die->cu, &ranges->version, NULL, NULL, NULL, NULL, &ranges->address_size,
                  &ranges->offset_size);
    ranges->lists = ranges->version < 5 ? sections->old_range_lists : sections->range_lists;
    ranges->addresses =
        dwarf_bytes_from(sections->addresses,
                         die_offset(die, DW_AT_addr_base, die_offset(die, DW_AT_GNU_addr_base, 0)));
    ranges->index = die_offset(die, DW_AT_rnglists_base, 0);
    if (dwarf_hasattr(die, DW_AT_low_pc))
        dwarf_lowpc(die, &ranges->base_address);
}

void unit_release(struct unit *unit)
{
    split_unit_free(&unit->split);
    elf_file_free(unit->split_file);
    line_table_free(&unit->lines);
    vec_free(&unit->functions);
}

const char *unit_missing_split(struct unit *unit)
{
    Dwarf_Attribute name;
    if (unit->split.view)
        return NULL;
    return dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &name)
                                ?: dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &name));
}

bool unit_add_split(struct unit *unit, struct elf_file *file)
{
    struct range_lists *ranges = &unit->ranges;
    uint64_t id = 0;
    dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    if (!split_unit_open(&unit->split, file, id, ranges->addresses))
        return false;
    if (ranges->version < 5) {
        ranges->lists =
            dwarf_bytes_from(ranges->lists, die_offset(&unit->die, DW_AT_GNU_ranges_base, 0));
    } else {
        ranges->lists = unit->split.range_lists;
        ranges->index = ranges->offset_size == 8 ? 20 : 12; /* just after the header */
    }
    unit->has_functions = false;
    return true;
}

static void collect_functions(struct unit *unit, Dwarf_Die *parent, unsigned depth,
                              code_ranges *scratch)
{
    Dwarf_Die die;
    die_each_child(&die, parent) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram) {
            die_ranges(&die, &unit->ranges, scratch);
            vec_each(range, scratch)
                vec_add(&unit->functions, {range->start, range->end, 0, die});
        }
        if (die_is_scope(tag) && depth < DIE_MAX_NESTING)
            collect_functions(unit, &die, depth + 1, scratch);
    }
}

static int compare_functions(const void *a, const void *b)
{
    const struct function_range *first = a, *second = b;
    return COMPARE(first->start, second->start) ?: COMPARE(second->die.addr, first->die.addr);
}

static void load(struct unit *unit)
{
    if (!unit->has_lines)
        line_table_read(&unit->lines, &unit->sections->lines,
                        die_offset(&unit->die, DW_AT_stmt_list, UINT64_MAX),
                        die_string(&unit->die, DW_AT_comp_dir));
    unit->has_lines = true;
    if (unit->has_functions)
        return;
    code_ranges scratch = {0};
    unit->functions.len = 0;
    collect_functions(unit, unit->split.view ? &unit->split.die : &unit->die, 0, &scratch);
    vec_free(&scratch);
    vec_sort(&unit->functions, compare_functions);
    uint64_t reach = 0;
    vec_each(function, &unit->functions)
        function->reach = reach = MAX(reach, function->end);
    unit->has_functions = true;
}

/* A compiler's copies of a function have its name and a suffix, such as ".cold". */
static bool is_named_by(Dwarf_Die *function, const struct symbol *symbol)
{
    const char *name = die_string(function, DW_AT_linkage_name) ?: die_string(function, DW_AT_name);
    return symbol && name && text_starts(symbol->name, name) &&
           strchr(".@", symbol->name[strlen(name)]);
}

/* gold gives a discarded function its offset in its section, which real code can have too. */
static bool is_discarded(const struct unit *unit, const struct function_range *function,
                         const struct line_sequence *sequence, const struct symbol *symbol)
{
    if (function->start >= unit->lines.discarded_end)
        return false;
    if (symbol && symbol->size)
        return function->start != symbol->address || function->end > symbol->address + symbol->size;
    return !sequence || function->end > sequence->end ||
           line_sequence_row(sequence, function->start)->address != function->start;
}

static struct function_range *find_function(struct unit *unit, uint64_t address,
                                            const struct line_sequence *sequence,
                                            const struct symbol *symbol)
{
    struct function_range *found = NULL;
    size_t after = vec_count_while(&unit->functions, range, range->start <= address);
    for (size_t back = 1; back <= MIN(after, MAX_OVERLAP); back++) {
        struct function_range *function = &unit->functions.at[after - back];
        if (function->reach <= address)
            break;
        if (address < function->end && !is_discarded(unit, function, sequence, symbol) &&
            (!found || (is_named_by(&function->die, symbol) && !is_named_by(&found->die, symbol))))
            found = function;
    }
    return found;
}

/*
 * How well a sequence fits a function, 0 being best: it begins soon after the declaration. Twins
 * that begin in the same inlined code are told apart by how they end.
 */
static uint64_t misfit(const struct line_sequence *sequence, struct function_range *function)
{
    int declared = 0;
    if (function)
        dwarf_decl_line(&function->die, &declared);
    return (uint64_t)(sequence->first_line - (uint32_t)declared) << 32 |
           (sequence->at[sequence->len - 1].line - (uint32_t)declared);
}

/* Returns how many sequences have the address, and sets `found` to the one that fits best. */
static size_t find_sequence(const struct line_table *lines, uint64_t address,
                            struct function_range *function, const struct line_sequence **found)
{
    size_t after = vec_count_while(&lines->sequences, each, each->start <= address), count = 0;
    for (size_t back = 1; back <= MIN(after, MAX_OVERLAP); back++) {
        const struct line_sequence *sequence = &lines->sequences.at[after - back];
        if (sequence->reach <= address)
            break;
        if (address < sequence->end &&
            (!count++ || misfit(sequence, function) < misfit(*found, function)))
            *found = sequence;
    }
    return count;
}

struct unit_match unit_find(struct unit *unit, uint64_t address, const struct symbol *symbol)
{
    load(unit);
    struct unit_match match = {0};
    match.is_folded = find_sequence(&unit->lines, address, NULL, &match.sequence) > 1;
    struct function_range *function = find_function(unit, address, match.sequence, symbol);
    if (match.is_folded)
        find_sequence(&unit->lines, address, function, &match.sequence);
    match.function = function ? &function->die : NULL;
    return match;
}
