#include "inspect/child/binary.h"

#include <errno.h>

#include "inspect/child/sections.h"

static void note_debug_frame(struct binary *binary, struct elf_file *file)
{
    if (!binary->debug_frame && (elf_file_section(file, ".debug_frame", NULL) ||
                                 elf_file_section(file, ".zdebug_frame", NULL)))
        binary->debug_frame = file;
}

int binary_open(int fd, struct binary **binary)
{
    struct elf_file *file = elf_file_open(fd);
    if (!file)
        return -ENOEXEC;
    struct binary *made = NEW(struct binary);
    made->file = file;
    made->eh_frame = dwarf_getcfi_elf(file->elf);
    note_debug_frame(made, file);
    go_table_find(&made->go, file);
    plt_find(&made->plt, file);
    *binary = made;
    return 0;
}

void binary_free(struct binary *binary)
{
    if (!binary)
        return;
    dwarf_cfi_end(binary->eh_frame);
    plt_free(&binary->plt);
    symbols_free(&binary->symbols);
    vec_free(&binary->fdes);
    lines_free(&binary->lines);
    code_followed_free(&binary->followed);
    code_followed_free(&binary->stretch);
    elf_file_free(binary->file);
    elf_file_free(binary->debug);
    elf_file_free(binary->supplement);
    elf_file_free(binary->package);
    elf_file_free(binary->mini_debug);
    free(binary);
}

void binary_add_debug_file(struct binary *binary, struct elf_file *debug)
{
    binary->debug = debug;
    note_debug_frame(binary, debug);
    symbols_free(&binary->symbols);
    vec_free(&binary->fdes);
    binary->symbols_loaded = binary->fdes_loaded = false;
}

Dwarf *binary_dwarf(struct binary *binary)
{
    struct elf_file *file = binary->debug ?: binary->file;
    return file->dwarf ?: file->has_dwarf ? elf_file_dwarf(file) : NULL;
}

struct lines *binary_lines(struct binary *binary)
{
    if (binary_dwarf(binary))
        lines_load(&binary->lines, binary->debug ?: binary->file);
    return &binary->lines;
}

size_t binary_places(struct binary *binary, uint64_t address,
                     struct place places[STACK_MAX_INLINED])
{
    return lines_find(binary_lines(binary), address, binary_symbol(binary, address), places);
}

static Dwarf_CFI *debug_frame(struct binary *binary)
{
    return binary->debug_frame ? dwarf_getcfi(elf_file_dwarf(binary->debug_frame)) : NULL;
}

Dwarf_Frame *binary_frame(struct binary *binary, uint64_t address)
{
    Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(binary->eh_frame, address, &frame) == 0 ||
        dwarf_cfi_addrframe(debug_frame(binary), address, &frame) == 0)
        return frame;
    return NULL;
}

const struct fde_table *binary_fdes(struct binary *binary)
{
    if (!binary->fdes_loaded) {
        fde_table_add(&binary->fdes, binary->file, true);
        /* Opening the DWARF is what inflates the section. */
        if (debug_frame(binary))
            fde_table_add(&binary->fdes, binary->debug_frame, false);
    }
    binary->fdes_loaded = true;
    return &binary->fdes;
}

const struct symbol *binary_symbol(struct binary *binary, uint64_t address)
{
    if (!binary->symbols_loaded) {
        symbols_add(&binary->symbols, binary->file);
        if (!binary->debug && !binary->mini_debug)
            binary->mini_debug = sections_open_mini_debug(binary->file);
        if (binary->debug || binary->mini_debug)
            symbols_add(&binary->symbols, binary->debug ?: binary->mini_debug);
        symbols_sort(&binary->symbols);
    }
    binary->symbols_loaded = true;

    const struct symbol *symbol = symbols_find(&binary->symbols, address);
    if (!symbol || symbol->size)
        return symbol;
    /* Assembly often gives no size. Then CFI, or a table with no gaps, must vouch for the reach. */
    const struct fde *fde = fde_table_before(binary_fdes(binary), address);
    if (fde && address < fde->end)
        return fde->start <= symbol->address ? symbol : NULL;
    bool function_between = fde && fde->start > symbol->address;
    return !function_between && (binary->symbols.complete || address == symbol->address) ? symbol
                                                                                         : NULL;
}
