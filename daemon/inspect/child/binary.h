/* What an inspector knows of one program or library. Each table is loaded when first needed. */
#pragma once

#include "inspect/child/code.h"
#include "inspect/child/fde.h"
#include "inspect/child/go.h"
#include "inspect/child/lines.h"
#include "inspect/child/plt.h"
#include "inspect/child/symbols.h"

struct binary {
    struct elf_file *file;
    struct elf_file *debug, *supplement, *package, *mini_debug; /* each may be NULL */
    Dwarf_CFI *eh_frame;
    struct elf_file *debug_frame; /* the file that has that section, or NULL */
    struct go_table go;
    struct lines lines;
    struct plt plt;
    struct symbols symbols;
    struct fde_table fdes;
    bool symbols_loaded, fdes_loaded;

    /* For debug_file.c: */
    enum inspect_need need;                                /* the latest */
    uint64_t debug_round, supplement_round, package_round; /* in which each was last asked for */
    struct unit *asking_unit;
    /* For no_cfi.c: */
    bool lacks_cfi; /* for some code that was asked about */
    struct code_followed followed, stretch;
    uint64_t padding, neighbourhood; /* the latest of each, + 1 */
    bool neighbours_keep_frames;
};

/* Takes over `fd`. */
int binary_open(int fd, struct binary **binary);
void binary_free(struct binary *binary);

/* Takes over the file. */
void binary_add_debug_file(struct binary *binary, struct elf_file *debug);
/* From the file or its debug file; may be NULL. */
Dwarf *binary_dwarf(struct binary *binary);

/* Of that DWARF; empty if there is none. */
struct lines *binary_lines(struct binary *binary);
/* Fills `places` from the innermost function to the one that is not inlined; returns how many. */
size_t binary_places(struct binary *binary, uint64_t address,
                     struct place places[STACK_MAX_INLINED]);

/* The row of CFI at an address, to be freed; NULL if there is none. */
Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address);
const struct fde_table *binary_fdes(struct binary *binary);
/* The symbol that the address belongs to, never a mere neighbour; or NULL. */
const struct symbol *binary_symbol(struct binary *binary, uint64_t address);
