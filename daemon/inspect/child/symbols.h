/* The code symbols of ELF files, by address. */
#pragma once

#include "demangle/gnat.h"
#include "inspect/child/elf_file.h"

struct symbol {
    uint64_t address, size;
    size_t outer;     /* the last before it that ends later than it does, + 1; or 0 */
    const char *name; /* in the file's string table */
    uint8_t binding;
    bool is_function;
};

/* Empty when zeroed. */
struct symbols {
    VEC(struct symbol) list;
    bool complete; /* it includes local functions */
    struct gnat_units gnat;
};

/* The file must outlive the table. */
void symbols_add(struct symbols *symbols, const struct elf_file *file);
/* Call after the last file. Of several names for one address it keeps the best known. */
void symbols_sort(struct symbols *symbols);
/* The symbol around the address; else the one before it, if that has no size; else NULL. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);
void symbols_free(struct symbols *symbols);
