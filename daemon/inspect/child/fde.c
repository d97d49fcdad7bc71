#include "inspect/child/fde.h"

#include <dwarf.h>

#include "base/map.h"

/* Toolchains use only the fixed sizes here. */
static uint64_t read_encoded(struct cursor *in, unsigned encoding, bool wide)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return wide ? cursor_u64(in) : cursor_u32(in);
    case DW_EH_PE_udata4:
        return cursor_u32(in);
    case DW_EH_PE_sdata4:
        return (int32_t)cursor_u32(in);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(in);
    default:
        in->failed = true;
        return 0;
    }
}

static unsigned address_encoding(const Dwarf_CIE *cie, bool wide)
{
    struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&data);
        if (*letter == 'L')
            cursor_u8(&data);
        if (*letter == 'P')
            read_encoded(&data, cursor_u8(&data), wide);
    }
    return DW_EH_PE_absptr;
}

static int compare_fdes(const void *a, const void *b)
{
    return COMPARE(((const struct fde *)a)->start, ((const struct fde *)b)->start);
}

void fde_table_add(struct fde_table *table, const struct elf_file *file, bool eh_frame)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, eh_frame ? ".eh_frame" : ".debug_frame", &header);
    if (!section && !eh_frame)
        section = elf_file_section(file, ".zdebug_frame", &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return;

    bool wide = file->header.e_ident[EI_CLASS] == ELFCLASS64;
    AUTO_MAP encodings = {0}; /* offset of a CIE -> its encoding + 1 */
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next = 0;
         dwarf_next_cfi(file->header.e_ident, data, eh_frame, at, &next, &entry) == 0 && next > at;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_put(&encodings, at, 0, address_encoding(&entry.cie, wide) + 1);
            continue;
        }
        unsigned encoding = map_get(&encodings, entry.fde.CIE_pointer, 0) - 1;
        struct cursor in = cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
        uint64_t start = read_encoded(&in, encoding, wide),
                 size = read_encoded(&in, encoding, wide);
        if ((encoding & 0x70) == DW_EH_PE_pcrel)
            start += header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf);
        if (!in.failed && size)
            vec_add(table, {start, start + size});
    }
    vec_sort(table, compare_fdes);
}

const struct fde *fde_table_before(const struct fde_table *table, uint64_t address)
{
    size_t after = vec_count_while(table, fde, fde->start <= address);
    return after ? &table->at[after - 1] : NULL;
}
