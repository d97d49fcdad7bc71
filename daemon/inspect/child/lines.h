/* Source lines and inlined functions, from DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"
#include "base/mem.h"
#include "db/schema.h"

struct scope_range {
    uint64_t start, end;
    Dwarf_Die die;
};
typedef VEC(struct scope_range) scope_ranges;

/* Empty when zeroed. It needs no .debug_aranges, which some compilers leave out. */
struct lines {
    bool loaded;
    scope_ranges units;
    struct map functions; /* a unit -> its scope_ranges */
};

/* The strings belong to the Dwarf, and may be NULL. */
struct place {
    const char *function; /* mangled, if it has such a name */
    const char *directory, *file;
    unsigned line;
    bool is_folded; /* other functions share its code, and the symbol may be one of theirs */
};

/* Fills `places` from the innermost function to the one that is not inlined; returns how many. */
size_t lines_find(struct lines *lines, Dwarf *dwarf, uint64_t address,
                  struct place places[SCHEMA_MAX_INLINED]);
void lines_free(struct lines *lines);
