/* Where functions start and end according to their CFI, which stripping leaves in place. */
#pragma once

#include "inspect/child/elf_file.h"

struct fde {
    uint64_t start, end;
};

struct fde_table {
    struct fde *at;
    size_t len, cap;
};

/* Adds the file's .eh_frame, or else its .debug_frame. */
void fde_table_add(struct fde_table *table, const struct elf_file *file, bool eh_frame);
/* The last entry that starts at or before the address, which it need not cover; or NULL. */
const struct fde *fde_table_before(const struct fde_table *table, uint64_t address);
