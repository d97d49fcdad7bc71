/* Procedure linkage tables: stubs that have no symbols and, with some linkers, no CFI. */
#pragma once

#include "base/map.h"
#include "inspect/child/elf_file.h"

enum { PLT_LONGEST_ENTRY = 24 };

struct plt_section {
    uint64_t start, size, entry_size;
};

struct plt_target {
    const char *name;
    uint64_t resolver;
};

/* Empty when zeroed. */
struct plt {
    VEC(struct plt_section) sections;
    VEC(struct plt_target) targets;
    struct map by_slot;  /* address of a GOT slot -> index in targets + 1 */
    struct map by_index; /* place among the PLT's relocations -> the same */
    bool targets_loaded;
};

void plt_find(struct plt *plt, const struct elf_file *file);
void plt_free(struct plt *plt);
/* Sets `entry` to the start of the stub around the address; false if that is in no PLT. */
bool plt_entry(const struct plt *plt, uint64_t address, uint64_t *entry);
/* Where the stub leads: a symbol's name, or the address of an IFUNC resolver. NULL if unknown. */
const struct plt_target *plt_target(struct plt *plt, const struct elf_file *file, uint64_t entry);
