#include "inspect/child/split_unit.h"

#include <dwarf.h>

#include "inspect/child/dwarf_bytes.h"
#include "inspect/child/sections.h"

enum part { INFO, ABBREV, STRING_OFFSETS, RANGE_LISTS, STRINGS, ADDRESSES, PARTS };

static const struct {
    const char *name;
    uint32_t column; /* in a package's index; 0 if all units share the section */
} parts[PARTS] = {
    [INFO] = {".debug_info.dwo", DW_SECT_INFO},
    [ABBREV] = {".debug_abbrev.dwo", DW_SECT_ABBREV},
    [STRING_OFFSETS] = {".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS},
    [RANGE_LISTS] = {".debug_rnglists.dwo", DW_SECT_RNGLISTS},
    [STRINGS] = {".debug_str.dwo"},
    [ADDRESSES] = {".debug_addr.dwo"},
};

/* Each section is one byte of this, until it is pointed at its content. */
struct image {
    Elf64_Ehdr header;
    Elf64_Shdr none, sections[PARTS], name_section;
    char names[PARTS + 1][32];
};

static struct elf_file *new_view(const struct elf_file *file, const struct cursor content[PARTS])
{
    struct image *image = NEW(struct image);
    image->header = (Elf64_Ehdr){.e_type = ET_DYN,
                                 .e_machine = file->header.e_machine,
                                 .e_version = EV_CURRENT,
                                 .e_shoff = offsetof(struct image, none),
                                 .e_ehsize = sizeof(Elf64_Ehdr),
                                 .e_shentsize = sizeof(Elf64_Shdr),
                                 .e_shnum = PARTS + 2,
                                 .e_shstrndx = PARTS + 1};
    memcpy(image->header.e_ident, file->header.e_ident, EI_NIDENT);
    image->header.e_ident[EI_CLASS] = ELFCLASS64;
    image->name_section = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                       .sh_offset = offsetof(struct image, names),
                                       .sh_size = sizeof(image->names)};
    for (size_t i = 0; i < PARTS; i++) {
        memcpy(image->names[i + 1], parts[i].name, strlen(parts[i].name));
        image->sections[i] = (Elf64_Shdr){.sh_name = (i + 1) * sizeof(*image->names),
                                          .sh_type = content[i].left ? SHT_PROGBITS : SHT_NOBITS,
                                          .sh_size = 1};
    }
    struct elf_file *view = elf_file_of_memory((char *)image, sizeof(*image));
    for (size_t i = 0; view && i < PARTS; i++)
        sections_set_content(elf_getscn(view->elf, i + 1), content[i]);
    return view;
}

/* The row of a package's index that has the unit, from 1; or 0. Leaves `index` after the hashes. */
static uint32_t find_row(struct cursor *index, uint32_t slots, uint64_t id)
{
    struct cursor ids = dwarf_bytes_part(index, slots * 8ULL),
                  rows = dwarf_bytes_part(index, slots * 4ULL);
    uint64_t slot = id, step = id >> 32 | 1;
    for (uint32_t tries = 0; tries < slots; tries++, slot += step) {
        struct cursor its_id = dwarf_bytes_from(ids, (slot & (slots - 1)) * 8),
                      its_row = dwarf_bytes_from(rows, (slot & (slots - 1)) * 4);
        uint32_t row = cursor_u32(&its_row);
        if (!row || cursor_u64(&its_id) == id)
            return row;
    }
    return 0;
}

/* Narrows each of a package's sections to the unit's part of it. */
static bool narrow(struct cursor content[PARTS], struct cursor index, uint64_t id)
{
    cursor_u32(&index); /* GNU's version 2 and DWARF's 5 agree in all that we read */
    uint32_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    uint32_t row = find_row(&index, slots, id);
    uint64_t row_size = columns * 4ULL;
    if (!row || row > units || columns > UINT8_MAX)
        return false;
    struct cursor kinds = dwarf_bytes_part(&index, row_size),
                  offsets = dwarf_bytes_from(index, (row - 1) * row_size),
                  sizes = dwarf_bytes_from(offsets, units * row_size);
    while (kinds.left) {
        uint32_t kind = cursor_u32(&kinds), offset = cursor_u32(&offsets),
                 size = cursor_u32(&sizes);
        for (size_t i = 0; i < PARTS; i++) {
            struct cursor rest = dwarf_bytes_from(content[i], offset);
            if (kind && kind == parts[i].column)
                content[i] = dwarf_bytes_part(&rest, size);
        }
    }
    return !sizes.failed;
}

static bool try_content(struct split_unit *split, const struct elf_file *file,
                        const struct cursor content[PARTS], uint64_t id)
{
    split->view = new_view(file, content);
    split->range_lists = content[RANGE_LISTS];
    Dwarf *dwarf = split->view ? elf_file_dwarf(split->view) : NULL;
    uint8_t type;
    uint64_t its_id;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;)
        if (dwarf_cu_info(unit, NULL, &type, &split->die, NULL, &its_id, NULL, NULL) == 0 &&
            type == DW_UT_split_compile && its_id == id)
            return true;
    split_unit_free(split);
    return false;
}

bool split_unit_is_package(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_cu_index", NULL);
}

bool split_unit_open(struct split_unit *split, struct elf_file *file, uint64_t id,
                     struct cursor addresses)
{
    sections_inflate(file);
    struct cursor content[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        content[i] = i == ADDRESSES ? addresses : sections_content(file, parts[i].name);
    if (split_unit_is_package(file))
        return narrow(content, sections_content(file, ".debug_cu_index"), id) &&
               try_content(split, file, content, id);
    /* Each type unit can have a section of the same name. */
    for (Elf_Scn *section = NULL;
         (content[INFO] = sections_next_content(file, parts[INFO].name, &section)).left;)
        if (try_content(split, file, content, id))
            return true;
    return false;
}

void split_unit_free(struct split_unit *split)
{
    elf_file_free(split->view);
    split->view = NULL;
}
