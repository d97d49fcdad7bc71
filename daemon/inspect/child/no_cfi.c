#include "inspect/child/no_cfi.h"

#include "base/scope.h"
#include "base/text.h"

enum { LONGEST_ENTRY_CODE = 96, LONGEST_TRAMPOLINE = 12, ALIGNMENT = 16, NEIGHBOURHOOD = 4096 };
enum { LONGEST_PADDING = 64 };

static bool has_cfi(struct binary *binary, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = binary_frame(binary, address);
    return frame;
}

/* The loader's entry point, and musl's, have no CFI to say that they are the outermost frame. */
static bool is_entry_code(struct binary *binary, uint64_t address)
{
    uint64_t entry = binary->file->header.e_entry;
    if (!entry || address - entry >= LONGEST_ENTRY_CODE || has_cfi(binary, entry))
        return false;
    /* Its reach is up to the next function. */
    const struct symbol *symbol = binary_symbol(binary, address);
    if (symbol && symbol->is_function && symbol->address > entry)
        return false;
    while (++entry < address)
        if (has_cfi(binary, entry))
            return false;
    return true;
}

/* A handler returns to the trampoline's first byte, so the byte before it is looked up too. */
static bool is_trampoline(const struct binary *binary, uint64_t address)
{
    struct cursor code = {0};
    for (size_t back = LONGEST_TRAMPOLINE + 1; back--; cursor_take(&code, 1)) {
        /* This runs for every byte of padding, so the segment is not looked up for each step. */
        if (!code.left)
            code = elf_file_code(binary->file, address + 1 - back);
        size_t length = code_signal_return_length(code);
        if (length && back <= length + 1)
            return true;
    }
    return false;
}

/* For stripped code, whether what is around it was built with frame pointers. */
static bool is_among_frame_pointers(struct binary *binary, uint64_t address)
{
    uint64_t start = address - address % NEIGHBOURHOOD;
    if (binary->neighbourhood != start + 1) {
        binary->neighbourhood = start + 1;
        binary->neighbours_keep_frames = false;
        for (uint64_t at = start - MIN(start, NEIGHBOURHOOD);
             at < start + NEIGHBOURHOOD && !binary->neighbours_keep_frames; at++)
            binary->neighbours_keep_frames =
                code_sets_frame_pointer(elf_file_code(binary->file, at)) && !has_cfi(binary, at);
    }
    return binary->neighbours_keep_frames;
}

static void follow(struct binary *binary, uint64_t start, uint64_t size, enum code_extent extent,
                   uint64_t address, struct rule_draft *draft)
{
    struct cursor code = elf_file_code(binary->file, start);
    code.left = MIN(code.left, size);
    code_follow(extent == CODE_STRETCH ? &binary->stretch : &binary->followed, code, extent,
                address - start, draft);
}

/* All the code around the address that has no CFI, or a part with the address well inside. */
static void follow_stretch(struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    enum { PART = CODE_LONGEST / 2, MARGIN = CODE_LONGEST / 4 };
    uint64_t part = address - address % PART;
    uint64_t start = part - MIN(part, MARGIN), end = part + PART + MARGIN;
    vec_each(segment, &binary->file->code)
        if (address - segment->p_vaddr < segment->p_filesz)
            start = MAX(start, segment->p_vaddr);
    const struct fde_table *fdes = binary_fdes(binary);
    const struct fde *before = fde_table_before(fdes, address);
    size_t after = before ? before + 1 - fdes->at : 0;
    if (before)
        start = MAX(start, before->end);
    if (after < fdes->len)
        end = MIN(end, fdes->at[after].start);
    if (start <= address)
        follow(binary, start, end - start, CODE_STRETCH, address, draft);
}

/* Nearly every block has some between its functions, and it is not worth loading symbols for. */
static bool is_padding(struct binary *binary, uint64_t address)
{
    uint64_t start = address - address % ALIGNMENT;
    if (binary->padding != start + 1 && has_cfi(binary, start) &&
        has_cfi(binary, start + ALIGNMENT))
        binary->padding = start + 1;
    return binary->padding == start + 1;
}

uint64_t no_cfi_end_of_nops(struct binary *binary, uint64_t address)
{
    uint64_t end = address;
    for (size_t length; end - address < LONGEST_PADDING &&
                        (length = code_nop_length(elf_file_code(binary->file, end)));)
        if (has_cfi(binary, end += length))
            return has_cfi(binary, address - 1) ? end : 0;
    return 0;
}

static void function_rule(struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    rule_draft_begin(draft, RULE_NONE, 0, 0);
    if (is_padding(binary, address))
        return;
    const struct symbol *symbol = binary_symbol(binary, address);
    binary->lacks_cfi = true;
    /* V8's are made by its JIT: they keep frame pointers, and many are jumped to. */
    if (symbol && text_starts(symbol->name, "Builtins_")) {
        draft->kind = RULE_FRAME_POINTER;
        return;
    }
    bool is_called = symbol && symbol->is_function && !strstr(symbol->name, ".cold");
    if (is_called)
        follow(binary, symbol->address, symbol->size ?: NEIGHBOURHOOD,
               symbol->size ? CODE_FUNCTION : CODE_UNSIZED, address, draft);
    if (draft->kind == RULE_NONE && (!is_called || !symbol->size))
        follow_stretch(binary, address, draft);
    if (draft->kind == RULE_NONE && !symbol && is_among_frame_pointers(binary, address) &&
        !code_is_at_frame_edge(elf_file_code(binary->file, address - 2)))
        draft->kind = RULE_FRAME_POINTER;
}

/*
 * Some linkers put constants into the executable segment, and words on a stack point to them.
 * Following those as if they were code takes very long. Returns where they end, or 0 for code.
 */
static uint64_t end_of_data(const struct elf_file *file, uint64_t address)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            (header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
            address - header.sh_addr < header.sh_size)
            return header.sh_addr + header.sh_size;
    return 0;
}

uint64_t no_cfi_rule(struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    uint64_t entry;
    rule_draft_begin(draft, RULE_NONE, 0, 0);
    /* Once for each block, since a file can have very many sections. */
    uint64_t data_end = address % RULE_BLOCK ? 0 : end_of_data(binary->file, address);
    if (data_end)
        return data_end;
    if (is_trampoline(binary, address))
        code_signal_rule(draft);
    else if (plt_entry(&binary->plt, address, &entry))
        follow(binary, entry, PLT_LONGEST_ENTRY, CODE_STUB, address, draft);
    else if (is_entry_code(binary, address))
        draft->kind = RULE_OUTERMOST;
    else if (!code_find_return(binary, address, draft))
        function_rule(binary, address, draft);
    return address + 1;
}
