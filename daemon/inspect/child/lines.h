/* Source lines and inlined functions, from DWARF. */
#pragma once

#include "base/stack.h"
#include "inspect/child/qualified_name.h"
#include "inspect/child/unit.h"

struct unit_range {
    uint64_t start, end;
    uint64_t reach; /* the furthest end of this range and all before it */
    size_t unit;
};

/* Empty when zeroed. It needs no .debug_aranges, which some compilers leave out. */
struct lines {
    bool loaded;
    struct unit_sections sections;
    VEC(struct unit) units;
    VEC(struct unit_range) ranges;
    struct qualified_names names;
    code_ranges scratch;
};

/* The strings last as long as `lines` and its files, and may be NULL. */
struct place {
    const char *function; /* mangled, if it has such a name */
    const char *directory, *file;
    unsigned line, start_line; /* the second is where its function begins, or 0 */
    bool is_folded; /* other functions share its code, and the symbol may be one of theirs */
};

/* Does nothing the second time. The file must outlive `lines`. */
void lines_load(struct lines *lines, struct elf_file *file);
/* The unit that describes an address, or NULL. */
struct unit *lines_unit(struct lines *lines, uint64_t address);
/*
 * Fills `places` from the innermost function to the one that is not inlined; returns how many.
 * `symbol` is the one that the address belongs to, or NULL.
 */
size_t lines_find(struct lines *lines, uint64_t address, const struct symbol *symbol,
                  struct place places[STACK_MAX_INLINED]);
void lines_free(struct lines *lines);
