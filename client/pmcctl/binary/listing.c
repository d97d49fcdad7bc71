#include "pmcctl/binary/listing.h"

#include <capstone/capstone.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/late.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"

enum {
    LARGEST_SOURCE = 64 << 20,
    CONTEXT = 3,
    WIDEST_HOLE = 200,
    TAB = 8,
    UNNAMED_TAIL = 64,
    LARGEST_UNNAMED = 1 << 20
};

static int compare_lines(const void *a, const void *b)
{
    const struct position *first = a, *second = b;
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

static bool read_source(const char *file, struct source_age age, struct buffer *text)
{
    AUTO_FREE char *path = path_find(file);
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(path, &status);
    int result = fd < 0 ? fd : file_read_fd(fd, LARGEST_SOURCE, text);
    if (result < 0)
        log_line("cannot read %s (%s), so its lines have only their numbers", file,
                 strerror(-result));
    else if (age.time_ns && file_mtime_ns(&status) > age.time_ns)
        log_line("%s is newer than %s, so its lines may have moved", file, age.what);
    return result >= 0;
}

static void list_file(const struct position *position, const struct position *end,
                      struct source_age age, listed_list *lines)
{
    AUTO_BUFFER source = {0};
    bool has_text = read_source(position->file, age, &source);
    struct cursor in = cursor_over(source.at, has_text ? source.len : 0);
    const char *file = position->file;
    for (int64_t line = 1, previous = 0; position < end || (in.left && line <= previous + CONTEXT);
         line++) {
        bool is_there = in.left;
        struct cursor text = cursor_until(&in, '\n');
        line = is_there ? line : MAX(line, position->line);
        bool is_near = (previous && line <= previous + CONTEXT) ||
                       (position < end && (line >= position->line - CONTEXT ||
                                           (previous && position->line - previous < WIDEST_HOLE)));
        if (!is_near)
            continue;
        vec_add(lines, {mem_strdup(file), line, .text = is_there ? clean_line(text) : NULL});
        for (; position < end && position->line <= line; position++, previous = line) {
            vec_last(lines)->self += position->self;
            vec_last(lines)->total += position->total;
        }
    }
}

void listing_of_source(position_list *positions, struct source_age age, listed_list *lines)
{
    vec_sort(positions, compare_lines);
    for (size_t first = 0, end; first < positions->len; first = end) {
        for (end = first; end < positions->len && text_equal(positions->at[end].file ?: "",
                                                             positions->at[first].file ?: "");)
            end++;
        while (first < end && positions->at[first].line <= 0) /* code that belongs to no line */
            first++;
        if (first < end && positions->at[first].file)
            list_file(positions->at + first, positions->at + end, age, lines);
    }
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(((const struct position *)a)->address, ((const struct position *)b)->address);
}

void listing_of_addresses(position_list *positions, listed_list *instructions)
{
    vec_sort(positions, compare_addresses);
    vec_each(position, positions)
        vec_add(instructions,
                {mem_strdup(""), 0, position->address, NULL, position->self, position->total});
}

/* Its tables take longer to relocate than most commands take to run. */
#define CAPSTONE_FUNCTIONS(X) \
    X(cs_open) X(cs_option) X(cs_malloc) X(cs_disasm_iter) X(cs_free) X(cs_close)
static struct {
    CAPSTONE_FUNCTIONS(LATE_POINTER)
} capstone;

struct lister {
    const struct program *program;
    csh handle;
    cs_insn *instruction;
    listed_list *list;
    const struct position *next, *end;
    struct program_finder finder;
    const void *function; /* the one that is listed, which may be inlined in the symbol */
    bool knows_function;
};

/* The GOT slot that x86-64 code jumps or calls through, or 0. */
static uint64_t find_slot(const struct program *program, uint64_t address)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    enum { BND = 0xf2, INDIRECT = 0xff, CALL = 0x15, JUMP = 0x25 };
    size_t size = 0;
    const uint8_t *code = program_code(program, address, &size);
    if (!code || program->machine != EM_X86_64)
        return 0;
    size_t skipped = size >= sizeof(endbr64) && memcmp(code, endbr64, sizeof(endbr64)) == 0
                         ? sizeof(endbr64)
                         : 0;
    struct cursor in = cursor_over(code + skipped, size - skipped);
    uint8_t operation = cursor_u8(&in);
    operation = operation == BND ? cursor_u8(&in) : operation;
    uint8_t mode = cursor_u8(&in);
    int32_t distance = (int32_t)cursor_u32(&in);
    return operation == INDIRECT && (mode == CALL || mode == JUMP)
               ? address + (size - in.left) + distance
               : 0;
}

/* What a call, or a jump to the start of a function, goes to; or NULL. */
static char *find_callee(const struct lister *lister)
{
    const cs_insn *instruction = lister->instruction;
    const char *verb = instruction->mnemonic, *operand = instruction->op_str;
    if (!text_starts(verb, "call") && !text_starts(verb, "jmp") && !text_equal(verb, "bl") &&
        !text_equal(verb, "b"))
        return NULL;
    operand += *operand == '#';
    bool is_direct = text_starts(operand, "0x");
    uint64_t target = is_direct ? strtoull(operand, NULL, 16) : instruction->address, start, size;
    AUTO_FREE char *name =
        is_direct ? program_symbol(lister->program, target, &start, &size) : NULL;
    if (name)
        return start == target ? TAKE(name) : NULL;
    uint64_t slot = find_slot(lister->program, target);
    return slot ? program_import(lister->program, slot) : NULL;
}

static char *describe(const cs_insn *instruction)
{
    return mem_printf("%-*s%s",
                      *instruction->op_str ? (int)MAX(strlen(instruction->mnemonic) + 1, 8) : 0,
                      instruction->mnemonic, instruction->op_str);
}

/* Of those inlined at a sampled address, it is the one that is at the sample's line. */
static void identify_function(struct lister *lister, const struct position *position)
{
    struct program_line lines[PROGRAM_DEEPEST];
    size_t count = program_lines(lister->program, &lister->finder,
                                 program_address(lister->program, position->address), lines);
    lister->knows_function = false;
    for (size_t i = 0; i < count; i++) {
        if (lines[i].line != position->line || (lister->knows_function && !position->self))
            continue;
        lister->function = lines[i].function;
        lister->knows_function = true;
    }
}

/* In the listed function, so that it is one of the source listing's; 0 outside it. */
static int find_line(struct lister *lister, uint64_t address)
{
    struct program_line lines[PROGRAM_DEEPEST];
    size_t count = lister->knows_function
                       ? program_lines(lister->program, &lister->finder, address, lines)
                       : 0;
    while (count--)
        if (lines[count].function == lister->function)
            return lines[count].line;
    return 0;
}

static void list_range(struct lister *lister, const char *symbol, uint64_t address, uint64_t size)
{
    size_t left = 0;
    const uint8_t *code = program_code(lister->program, address, &left);
    for (left = code ? MIN(left, size) : 0; left;) {
        struct listed row = {mem_strdup(symbol), .address = address};
        if (!capstone.cs_disasm_iter(lister->handle, &code, &left, &address, lister->instruction)) {
            free(row.place);
            return;
        }
        row.line = find_line(lister, row.address);
        row.text = describe(lister->instruction);
        row.callee = find_callee(lister);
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

int listing_of_code(const struct program *program, position_list *positions, uint64_t start,
                    listed_list *instructions, struct error *error)
{
    TRY(LATE_LOAD(capstone, CAPSTONE_FUNCTIONS, "libcapstone.so." LATE_VERSION(CS_API_MAJOR),
                  "libcapstone" LATE_VERSION(CS_API_MAJOR), error));
    bool is_arm = program->machine == EM_AARCH64;
    struct lister lister = {program, .list = instructions};
    if ((!is_arm && program->machine != EM_X86_64 && program->machine != EM_386) ||
        capstone.cs_open(is_arm ? CS_ARCH_ARM64 : CS_ARCH_X86,
                         is_arm               ? CS_MODE_ARM
                         : program->is_64_bit ? CS_MODE_64
                                              : CS_MODE_32,
                         &lister.handle) != CS_ERR_OK)
        return fail(error, ENOTSUP,
                    "only x86 and arm64 code can be disassembled" CURE
                    "'pmcctl report --by line' works for any");
    capstone.cs_option(lister.handle, CS_OPT_SKIPDATA, CS_OPT_ON);
    if (!is_arm) /* as objdump, gdb and perf show it */
        capstone.cs_option(lister.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    lister.instruction = capstone.cs_malloc(lister.handle);
    vec_sort(positions, compare_addresses);
    for (lister.next = positions->at, lister.end = positions->at + positions->len;
         lister.next < lister.end && lister.instruction;) {
        const struct position *first = lister.next;
        uint64_t address = program_address(program, first->address), from = address,
                 size = UNNAMED_TAIL;
        identify_function(&lister, first);
        AUTO_FREE char *symbol = program_symbol(program, address, &from, &size);
        if (!symbol && start && start <= first->address &&
            lister.end[-1].address - start < LARGEST_UNNAMED) {
            from = program_address(program, start);
            size = lister.end[-1].address - start + UNNAMED_TAIL;
        }
        list_range(&lister, symbol ?: "", from, size);
        lister.next += lister.next == first;
    }
    if (lister.instruction)
        capstone.cs_free(lister.instruction, 1);
    capstone.cs_close(&lister.handle);
    return 0;
}

void listed_list_free(listed_list *list)
{
    vec_each(row, list) {
        free(row->place);
        free(row->text);
        free(row->callee);
    }
    vec_free(list);
}
