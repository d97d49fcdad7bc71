/* One ELF file: its layout and identity. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>

#include "base/cursor.h"
#include "base/mem.h"

struct elf_file {
    Elf *elf;
    int fd;
    GElf_Ehdr header;
    VEC(GElf_Phdr) code;       /* the executable segments */
    char build_id[2 * 64 + 1]; /* in hex; empty if it has none */
    Dwarf *dwarf;
    bool dwarf_tried;
};

/* Takes over `fd`. NULL if it is not ELF. */
struct elf_file *elf_file_open(int fd);
void elf_file_free(struct elf_file *file);

/* Between file offsets and the addresses that symbols and DWARF use; false outside the code. */
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
/* The bytes from an address to the end of its segment. */
struct cursor elf_file_code(const struct elf_file *file, uint64_t address);
/* NULL if the section is absent or has no content in this file. `header` may be NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* Opened on first use, which inflates every compressed section. May be NULL. */
Dwarf *elf_file_dwarf(struct elf_file *file);
