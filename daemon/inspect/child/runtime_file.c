#include "inspect/child/runtime_file.h"

#include "base/text.h"
#include "runtime/runtime.h"

enum { MAX_NAMESAKES = 64 }; /* longer names that end in the one that is looked for */

struct runtime_file {
    struct binary *binary;
};

static Elf *elf_of(const struct runtime_file *file)
{
    return file->binary->file->elf;
}

/* By where its name is among the others, which is much quicker than comparing each symbol's. */
static struct runtime_symbol find_in_table(const Elf_Data *symbols, const Elf_Data *names,
                                           const char *name)
{
    size_t size = text_ends(name, "*") ? strlen(name) - 1 : strlen(name) + 1;
    struct cursor rest = cursor_over(names->d_buf, names->d_size);
    const uint8_t *found;
    for (unsigned tries = 0;
         tries < MAX_NAMESAKES && (found = memmem(rest.at, rest.left, name, size)); tries++) {
        size_t offset = found - (const uint8_t *)names->d_buf;
        for (struct cursor in = cursor_over(symbols->d_buf, symbols->d_size); in.left;) {
            Elf64_Sym symbol;
            cursor_copy(&in, &symbol, sizeof(symbol));
            if (symbol.st_name == offset && symbol.st_shndx != SHN_UNDEF)
                return (struct runtime_symbol){symbol.st_value, symbol.st_size};
        }
        cursor_take(&rest, found + 1 - rest.at);
    }
    return (struct runtime_symbol){0};
}

struct runtime_symbol runtime_file_symbol(struct runtime_file *file, const char *name)
{
    struct runtime_symbol symbol = {0};
    for (Elf_Scn *section = NULL;
         !symbol.address && (section = elf_nextscn(elf_of(file), section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB))
            continue;
        Elf_Data *names = elf_getdata(elf_getscn(elf_of(file), header.sh_link), NULL),
                 *symbols = elf_getdata(section, NULL);
        if (names && names->d_buf && symbols && symbols->d_buf)
            symbol = find_in_table(symbols, names, name);
    }
    return symbol;
}

static bool find_segment(struct runtime_file *file, uint64_t address, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(elf_of(file), i, segment); i++)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

struct cursor runtime_file_bytes(struct runtime_file *file, uint64_t address)
{
    GElf_Phdr segment;
    size_t size = 0;
    const char *bytes = elf_rawfile(elf_of(file), &size);
    if (!find_segment(file, address, &segment))
        return cursor_over(NULL, 0);
    struct cursor content = cursor_over(bytes, size);
    cursor_take(&content, segment.p_offset);
    content.left = MIN(content.left, segment.p_filesz);
    cursor_take(&content, address - segment.p_vaddr);
    return content;
}

struct cursor runtime_file_section(struct runtime_file *file, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    if (!elf_file_section(file->binary->file, name, &header))
        return cursor_over(NULL, 0);
    struct cursor content = runtime_file_bytes(file, *address = header.sh_addr);
    content.left = MIN(content.left, header.sh_size);
    return content;
}

bool runtime_file_offset(struct runtime_file *file, uint64_t address, uint64_t *offset)
{
    return elf_file_offset_of(file->binary->file, address, offset);
}

static const struct fde *function_around(struct runtime_file *file, uint64_t address)
{
    const struct fde *fde = fde_table_before(binary_fdes(file->binary), address);
    return fde && address < fde->end ? fde : NULL;
}

static bool add_range(struct runtime_file *file, const struct fde *fde,
                      struct offset_range ranges[RUNTIME_RANGES])
{
    uint64_t start;
    if (!fde || !runtime_file_offset(file, fde->start, &start))
        return false;
    for (struct offset_range *range = ranges; range < ranges + RUNTIME_RANGES; range++) {
        if (!range->end || range->start == start) {
            *range = (struct offset_range){start, start + fde->end - fde->start};
            break;
        }
    }
    return true;
}

/* Where a function begins, the stack has only what the call put there. */
static bool is_called(struct runtime_file *file, const struct fde *fde)
{
    AUTO_FREE Dwarf_Frame *frame = binary_frame(file->binary, fde->start);
    Dwarf_Op *cfa;
    size_t count = 0;
    return !frame || dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 ||
           (cfa->number == ARCH_SP && cfa->number2 <= sizeof(uint64_t));
}

/* Empty if no function begins there. */
static struct cursor code_of(struct runtime_file *file, uint64_t address)
{
    const struct fde *function = function_around(file, address);
    struct cursor code = elf_file_code(file->binary->file, address);
    code.left =
        function && function->start == address ? MIN(code.left, function->end - address) : 0;
    return code;
}

/* Steps to the next jump that leaves the function at `address`, and returns where it leads. */
static const struct fde *next_exit(struct runtime_file *file, uint64_t address, struct cursor *code)
{
    const struct fde *function = function_around(file, address);
    for (struct code_transfer jump; code_next_transfer(code, &jump);) {
        const struct fde *other = function_around(file, function->end - code->left + jump.distance);
        if (!jump.is_call && other && other != function)
            return other;
    }
    return NULL;
}

bool runtime_file_function(struct runtime_file *file, uint64_t address,
                           struct offset_range ranges[RUNTIME_RANGES])
{
    struct cursor code = code_of(file, address);
    if (!code.left || !add_range(file, function_around(file, address), ranges))
        return false;
    for (const struct fde *part; (part = next_exit(file, address, &code));)
        if (!is_called(file, part))
            add_range(file, part, ranges);
    return true;
}

void runtime_file_largest_gap(struct runtime_file *file, struct offset_range *gap)
{
    const struct fde_table *fdes = binary_fdes(file->binary);
    uint64_t address = 0, size = 0;
    for (size_t i = 1; i < fdes->len; i++) {
        uint64_t start = fdes->at[i - 1].end, end = fdes->at[i].start;
        if (end > start && end - start > size &&
            elf_file_code(file->binary->file, start).left >= end - start) {
            address = start;
            size = end - start;
        }
    }
    if (runtime_file_offset(file, address, &gap->start))
        gap->end = gap->start + size;
}

uint64_t runtime_file_tail_call(struct runtime_file *file, uint64_t address)
{
    struct cursor code = code_of(file, address);
    for (const struct fde *other; (other = next_exit(file, address, &code));)
        if (is_called(file, other))
            return other->start;
    return 0;
}

uint64_t runtime_file_access(struct runtime_file *file, const char *function, enum access_kind kind,
                             uint64_t least, uint64_t most)
{
    uint64_t address = runtime_file_symbol(file, function).address;
    struct cursor code = code_of(file, address);
    for (struct runtime_access access; code_next_access(&code, &address, &access);)
        if (access.kind == kind && access.value >= least && access.value <= most)
            return access.value;
    return 0;
}

void runtime_file_answer(struct binary *binary, struct buffer *reply)
{
    struct runtime_file file = {binary};
    if (binary->file->header.e_machine != ARCH_MACHINE ||
        binary->file->header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    for (uint32_t number = 1; runtime_by_number(number); number++) {
        struct runtime_description description = {number};
        if (runtime_by_number(number)->recognise(&file, &description)) {
            buffer_add(reply, &description, sizeof(description));
            return;
        }
    }
}
