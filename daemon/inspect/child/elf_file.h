/* One ELF file: its layout and identity. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdbool.h>

#include "base/cursor.h"
#include "base/mem.h"
#include "inspect/protocol.h"

enum { ELF_BUILD_ID_SIZE = INSPECT_MAX_BUILD_ID + 1 };

struct elf_file {
    Elf *elf;
    bool is_mapped;
    int fd;
    GElf_Ehdr header;
    VEC(GElf_Phdr) code;              /* the executable segments */
    char build_id[ELF_BUILD_ID_SIZE]; /* in hex; empty if it has none */
    Dwarf *dwarf;
    bool has_dwarf, dwarf_tried;
    VEC(void *) buffers; /* that `elf` points into */
};

/* Takes over `fd`. NULL if it is not ELF. */
struct elf_file *elf_file_open(int fd);
struct elf_file *elf_file_of_memory(char *image, size_t size); /* takes over `image` */
void elf_file_free(struct elf_file *file);
/* Closes its descriptor, and keeps its content. */
void elf_file_close_fd(struct elf_file *file);
/* Leaves what has been read of it to the page cache. It takes NULL. */
void elf_file_drop_pages(const struct elf_file *file);

/* Between file offsets and the addresses that symbols and DWARF use; false outside the code. */
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
/* The bytes from an address to the end of its segment. */
struct cursor elf_file_code(const struct elf_file *file, uint64_t address);
/* NULL if the section is absent or has no content in this file. `header` may be NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* Also finds one whose content was left out, as a debug file's code is. */
Elf_Scn *elf_file_any_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
void elf_file_format_id(const void *bytes, ssize_t size, char id[ELF_BUILD_ID_SIZE]);
/* Opened on first use, which inflates its sections. May be NULL. */
Dwarf *elf_file_dwarf(struct elf_file *file);
