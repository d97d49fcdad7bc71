#include "inspect/child/segments.h"

static struct cursor content(const struct elf_file *file, const GElf_Phdr *segment)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    struct cursor in = cursor_over(bytes, size);
    cursor_take(&in, segment->p_offset);
    in.left = MIN(in.left, segment->p_filesz);
    return in;
}

struct cursor segments_at(const struct elf_file *file, uint64_t address)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
            struct cursor in = content(file, &segment);
            cursor_take(&in, address - segment.p_vaddr);
            return in;
        }
    }
    return (struct cursor){0};
}

static uint64_t dynamic_value(const struct elf_file *file, int64_t tag)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != PT_DYNAMIC)
            continue;
        struct cursor in = content(file, &segment);
        Elf64_Dyn entry;
        do
            cursor_copy(&in, &entry, sizeof(entry));
        while (entry.d_tag != DT_NULL && entry.d_tag != tag);
        return entry.d_tag == tag ? entry.d_un.d_val : 0;
    }
    return 0;
}

uint64_t *segments_relocated_words(const struct elf_file *file, const GElf_Phdr *segment,
                                   size_t *count)
{
    struct cursor in = content(file, segment);
    uint64_t skipped = -segment->p_vaddr % 8, start = segment->p_vaddr + skipped;
    cursor_take(&in, skipped);
    *count = in.left / 8;
    uint64_t *words = mem_zeroed(*count + 1, 8);
    cursor_copy(&in, words, *count * 8);

    bool is_arm = file->header.e_machine == EM_AARCH64;
    unsigned relative = is_arm ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE,
             absolute = is_arm ? R_AARCH64_ABS64 : R_X86_64_64;
    struct cursor symbols = segments_at(file, dynamic_value(file, DT_SYMTAB));
    struct cursor relocations = segments_at(file, dynamic_value(file, DT_RELA));
    relocations.left = MIN(relocations.left, dynamic_value(file, DT_RELASZ));
    for (Elf64_Rela entry; relocations.left >= sizeof(entry);) {
        cursor_copy(&relocations, &entry, sizeof(entry));
        uint64_t index = (entry.r_offset - start) / 8, type = ELF64_R_TYPE(entry.r_info);
        if (index >= *count || entry.r_offset % 8 || (type != relative && type != absolute))
            continue;
        Elf64_Sym symbol;
        in = symbols;
        cursor_take_array(&in, ELF64_R_SYM(entry.r_info), sizeof(symbol));
        cursor_copy(&in, &symbol, sizeof(symbol));
        words[index] = (type == absolute ? symbol.st_value : 0) + entry.r_addend;
    }
    return words;
}
