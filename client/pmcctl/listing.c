#include "pmcctl/listing.h"

#include <capstone/capstone.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

enum {
    LARGEST_SOURCE = 64 << 20,
    CONTEXT = 3,
    WIDEST_HOLE = 200,
    TAB = 4,
    UNNAMED_TAIL = 64,
    LARGEST_UNNAMED = 1 << 20
};

static int compare_lines(const void *a, const void *b)
{
    const struct spot *first = a, *second = b;
    return strcmp(first->file ?: "", second->file ?: "") ?: COMPARE(first->line, second->line);
}

static char *clean_line(struct cursor line)
{
    struct buffer text = {0};
    buffer_extend(&text, 0);
    line.left -= line.left && line.at[line.left - 1] == '\r';
    while (line.left) {
        const uint8_t *end = line.at + line.left;
        struct cursor piece = cursor_until(&line, '\t');
        text_add_clean(&text, piece.at, piece.left);
        if (piece.at + piece.left < end)
            buffer_printf(&text, "%*s", (int)(TAB - text_width(text.at) % TAB), "");
    }
    return text.at;
}

static bool read_source(const char *file, int64_t built_ns, struct buffer *text)
{
    AUTO_FREE char *path = text_restore(file);
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(path, &status);
    int result = fd < 0 ? fd : file_read_fd(fd, LARGEST_SOURCE, text);
    if (result < 0)
        log_line("cannot read %s (%s), so its lines have only their numbers", file,
                 strerror(-result));
    else if (built_ns &&
             clock_of_timespec(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) > built_ns)
        log_line("%s is newer than the binary, so its lines may have moved", file);
    return result >= 0;
}

static void list_file(const struct spot *spot, const struct spot *end, int64_t built_ns,
                      listed_list *lines)
{
    AUTO_BUFFER source = {0};
    bool has_text = read_source(spot->file, built_ns, &source);
    struct cursor in = cursor_over(source.at, has_text ? source.len : 0);
    const char *file = spot->file;
    for (int64_t line = 1, previous = 0; spot < end || (in.left && line <= previous + CONTEXT);
         line++) {
        bool is_there = in.left;
        struct cursor text = cursor_until(&in, '\n');
        line = is_there ? line : MAX(line, spot->line);
        bool is_near = (previous && line <= previous + CONTEXT) ||
                       (spot < end && (line >= spot->line - CONTEXT ||
                                       (previous && spot->line - previous < WIDEST_HOLE)));
        if (!is_near)
            continue;
        vec_add(lines, {mem_strdup(file), line, .text = is_there ? clean_line(text) : NULL});
        for (; spot < end && spot->line <= line; spot++, previous = line) {
            vec_last(lines)->self += spot->self;
            vec_last(lines)->total += spot->total;
        }
    }
}

void listing_of_source(spot_list *spots, int64_t built_ns, listed_list *lines)
{
    vec_sort(spots, compare_lines);
    for (size_t first = 0, end; first < spots->len; first = end) {
        for (end = first; end < spots->len &&
                          text_equal(spots->at[end].file ?: "", spots->at[first].file ?: "");)
            end++;
        while (first < end && spots->at[first].line <= 0) /* code that belongs to no line */
            first++;
        if (first < end && spots->at[first].file)
            list_file(spots->at + first, spots->at + end, built_ns, lines);
    }
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(((const struct spot *)a)->address, ((const struct spot *)b)->address);
}

void listing_of_addresses(spot_list *spots, listed_list *instructions)
{
    vec_sort(spots, compare_addresses);
    vec_each(spot, spots)
        vec_add(instructions, {mem_strdup(""), 0, spot->address, NULL, spot->self, spot->total});
}

struct lister {
    const struct program *program;
    csh handle;
    cs_insn *instruction;
    listed_list *list;
    const struct spot *next, *end;
};

static char *describe(const struct lister *lister)
{
    const cs_insn *instruction = lister->instruction;
    bool is_call =
        text_starts(instruction->mnemonic, "call") || strcmp(instruction->mnemonic, "bl") == 0;
    const char *operand = instruction->op_str + (*instruction->op_str == '#');
    uint64_t start, size;
    const char *callee =
        is_call && text_starts(operand, "0x")
            ? program_symbol(lister->program, strtoull(operand, NULL, 16), &start, &size)
            : NULL;
    AUTO_FREE char *text = mem_printf("%-7s %s%s%s%s", instruction->mnemonic, instruction->op_str,
                                      callee ? " <" : "", callee ?: "", callee ? ">" : "");
    return text_clean(text);
}

static void list_range(struct lister *lister, const char *symbol, uint64_t address, uint64_t size)
{
    size_t left = 0;
    const uint8_t *code = program_code(lister->program, address, &left);
    for (left = code ? MIN(left, size) : 0; left;) {
        struct listed row = {text_clean(symbol), .address = address};
        if (!cs_disasm_iter(lister->handle, &code, &left, &address, lister->instruction)) {
            free(row.place);
            return;
        }
        int line = 0;
        program_line(lister->program, row.address, &line);
        row.line = line;
        row.text = describe(lister);
        for (; lister->next < lister->end &&
               program_address(lister->program, lister->next->address) < address;
             lister->next++) {
            row.self += lister->next->self;
            row.total += lister->next->total;
        }
        vec_add(lister->list, row);
        /* What it cannot decode has thrown it off; a sampled address is the start of an
         * instruction. */
        uint64_t sampled = lister->next < lister->end && lister->next->self
                               ? program_address(lister->program, lister->next->address)
                               : 0;
        if (!lister->instruction->id && sampled > address && sampled - address < MIN(left, 16)) {
            code += sampled - address;
            left -= sampled - address;
            address = sampled;
        }
    }
}

int listing_of_code(const struct program *program, spot_list *spots, uint64_t start,
                    listed_list *instructions, struct error *error)
{
    bool is_arm = program->machine == EM_AARCH64;
    struct lister lister = {program, .list = instructions};
    if ((!is_arm && program->machine != EM_X86_64 && program->machine != EM_386) ||
        cs_open(is_arm ? CS_ARCH_ARM64 : CS_ARCH_X86,
                is_arm               ? CS_MODE_ARM
                : program->is_64_bit ? CS_MODE_64
                                     : CS_MODE_32,
                &lister.handle) != CS_ERR_OK)
        return fail(
            error, ENOTSUP,
            "only x86 and arm64 code can be disassembled; 'pmcctl report --by line' works for any");
    cs_option(lister.handle, CS_OPT_SKIPDATA, CS_OPT_ON);
    if (!is_arm) /* as objdump, gdb and perf show it */
        cs_option(lister.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    lister.instruction = cs_malloc(lister.handle);
    vec_sort(spots, compare_addresses);
    for (lister.next = spots->at, lister.end = spots->at + spots->len;
         lister.next < lister.end && lister.instruction;) {
        const struct spot *first = lister.next;
        uint64_t address = program_address(program, first->address), from = address,
                 size = UNNAMED_TAIL;
        const char *symbol = program_symbol(program, address, &from, &size);
        if (!symbol && start && start <= first->address &&
            lister.end[-1].address - start < LARGEST_UNNAMED) {
            from = program_address(program, start);
            size = lister.end[-1].address - start + UNNAMED_TAIL;
        }
        list_range(&lister, symbol ?: "", from, size);
        lister.next += lister.next == first;
    }
    if (lister.instruction)
        cs_free(lister.instruction, 1);
    cs_close(&lister.handle);
    return 0;
}

void listed_list_free(listed_list *list)
{
    vec_each(row, list) {
        free(row->place);
        free(row->text);
    }
    vec_free(list);
}
