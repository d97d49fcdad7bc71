#include "inspect/child/symbols.h"

static bool names_code(const struct elf_file *file, const GElf_Sym *symbol, const char *name)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    if (!name || !*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    /* An assembler's label counts; arm64's markers of code and data, $x and $d, do not. */
    GElf_Shdr section;
    return type == STT_NOTYPE && name[0] != '$' && name[0] != '.' &&
           gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR) &&
           symbol->st_value - section.sh_addr < section.sh_size;
}

void symbols_add(struct symbols *symbols, const struct elf_file *file)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
            if (name)
                gnat_note_symbol(&symbols->gnat, name, GELF_ST_TYPE(symbol.st_info));
            if (!names_code(file, &symbol, name))
                continue;
            uint8_t binding = GELF_ST_BIND(symbol.st_info);
            bool is_function = GELF_ST_TYPE(symbol.st_info) != STT_NOTYPE;
            symbols->complete |=
                header.sh_type == SHT_SYMTAB && binding == STB_LOCAL && is_function;
            vec_add(&symbols->list,
                    {symbol.st_value, symbol.st_size, 0, name, binding, is_function});
        }
    }
}

/* Negative if `a` is the name that people would know the code by. */
static int compare_aliases(const struct symbol *a, const struct symbol *b)
{
    int order = COMPARE(!a->size, !b->size);
    order = order ?: COMPARE(!a->is_function, !b->is_function);
    order = order ?: COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL);
    order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ?: COMPARE(a->binding == STB_WEAK, b->binding == STB_WEAK);
    order = order ?: COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
    return order ?: strcmp(a->name, b->name);
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(((const struct symbol *)a)->address, ((const struct symbol *)b)->address);
}

static uint64_t end_of(const struct symbol *symbol)
{
    return symbol->address + symbol->size;
}

static void link_outer(struct symbols *symbols)
{
    struct symbol *all = symbols->list.at;
    for (size_t i = 0; i < symbols->list.len; i++) {
        size_t outer = i;
        while (outer && end_of(&all[outer - 1]) <= end_of(&all[i]))
            outer = all[outer - 1].outer;
        all[i].outer = outer;
    }
}

void symbols_sort(struct symbols *symbols)
{
    vec_sort(&symbols->list, compare_addresses);
    struct symbol *kept = NULL;
    uint64_t reach = 0;
    vec_each(symbol, &symbols->list) {
        bool alias = kept && kept->address == symbol->address;
        bool inner_label = !symbol->size && symbol->address < reach;
        if (alias ? compare_aliases(symbol, kept) >= 0 : inner_label)
            continue;
        kept = alias ? kept : kept ? kept + 1 : symbols->list.at;
        *kept = *symbol;
        reach = MAX(reach, end_of(kept));
    }
    symbols->list.len = kept ? kept + 1 - symbols->list.at : 0;
    link_outer(symbols);
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address)
{
    size_t after = vec_count_while(&symbols->list, symbol, symbol->address <= address);
    for (size_t number = after; number; number = symbols->list.at[number - 1].outer) {
        const struct symbol *symbol = &symbols->list.at[number - 1];
        if (address - symbol->address < symbol->size || (number == after && !symbol->size))
            return symbol;
    }
    return NULL;
}

void symbols_free(struct symbols *symbols)
{
    vec_free(&symbols->list);
    gnat_units_free(&symbols->gnat);
}
