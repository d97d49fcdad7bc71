#include "inspect/child/plt.h"

#include "inspect/child/code.h"
#include "model/arch.h"

enum { USUAL_ENTRY_SIZE = 16 };

void plt_find(struct plt *plt, const struct elf_file *file)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; i < LENGTH(names) && file->header.e_machine == ARCH_MACHINE; i++) {
        GElf_Shdr header;
        if (!elf_file_section(file, names[i], &header))
            continue;
        uint64_t size = header.sh_entsize >= 8 ? header.sh_entsize : USUAL_ENTRY_SIZE;
        /* Not every linker states it. Short stubs show by a second one right after the first. */
        struct code_stub first =
            code_read_stub(elf_file_code(file, header.sh_addr), header.sh_addr);
        struct code_stub second =
            code_read_stub(elf_file_code(file, header.sh_addr + 8), header.sh_addr + 8);
        if (!header.sh_entsize && first.slot && first.length <= 8 && second.slot &&
            second.length <= 8)
            size = 8;
        vec_add(&plt->sections, {header.sh_addr, header.sh_size, size});
    }
}

void plt_free(struct plt *plt)
{
    vec_free(&plt->sections);
    vec_free(&plt->targets);
    map_free(&plt->by_slot);
    map_free(&plt->by_index);
}

bool plt_entry(const struct plt *plt, uint64_t address, uint64_t *entry)
{
    vec_each(section, &plt->sections) {
        if (address - section->start < section->size) {
            *entry = address - (address - section->start) % section->entry_size;
            return true;
        }
    }
    return false;
}

static void add_relocations(struct plt *plt, const struct elf_file *file, const char *name,
                            bool indexed)
{
    GElf_Shdr header, symbols_header = {0};
    Elf_Scn *section = elf_file_section(file, name, &header);
    if (!section)
        return;
    Elf_Scn *symbols = elf_getscn(file->elf, header.sh_link);
    gelf_getshdr(symbols, &symbols_header);
    Elf_Data *data = elf_getdata(section, NULL), *symbol_data = elf_getdata(symbols, NULL);
    GElf_Rela relocation;
    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
        struct plt_target target = {0};
        GElf_Sym symbol;
        int number = (int)GELF_R_SYM(relocation.r_info);
        if (number && gelf_getsym(symbol_data, number, &symbol))
            target.name = elf_strptr(file->elf, symbols_header.sh_link, symbol.st_name);
        else if (GELF_R_TYPE(relocation.r_info) == code_ifunc_relocation)
            target.resolver = relocation.r_addend;
        if (!target.name && !target.resolver)
            continue;
        vec_add(&plt->targets, target);
        map_put(&plt->by_slot, relocation.r_offset, 0, plt->targets.len);
        if (indexed)
            map_put(&plt->by_index, i, 0, plt->targets.len);
    }
}

const struct plt_target *plt_target(struct plt *plt, const struct elf_file *file, uint64_t entry)
{
    if (!plt->targets_loaded) {
        add_relocations(plt, file, ".rela.plt", true);
        add_relocations(plt, file, ".rela.dyn", false);
    }
    plt->targets_loaded = true;
    struct code_stub stub = code_read_stub(elf_file_code(file, entry), entry);
    size_t number = stub.slot        ? map_get(&plt->by_slot, stub.slot, 0)
                    : stub.has_index ? map_get(&plt->by_index, stub.index, 0)
                                     : 0;
    return number ? &plt->targets.at[number - 1] : NULL;
}
