/* What an inspector knows of one program or library. Each table is loaded when first needed. */
#pragma once

#include "inspect/child/elf_file.h"
#include "inspect/child/fde.h"
#include "inspect/child/plt.h"
#include "inspect/child/symbols.h"

struct binary {
    struct elf_file *file;
    Dwarf_CFI *eh_frame;
    bool has_debug_frame;
    struct plt plt;
    struct symbols symbols;
    struct fde_table fdes;
    bool symbols_loaded, fdes_loaded;
};

/* Takes over `fd`. */
int binary_open(int fd, struct binary **binary);
void binary_free(struct binary *binary);

/* The row of CFI at an address, to be freed; NULL if there is none. */
Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address);
const struct fde_table *binary_fdes(struct binary *binary);
/* The symbol that the address belongs to, never a mere neighbour; or NULL. */
const struct symbol *binary_symbol(struct binary *binary, uint64_t address);
