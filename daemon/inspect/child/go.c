#include "inspect/child/go.h"

static const uint32_t magic_1_18 = 0xfffffff0, magic_1_20 = 0xfffffff1;
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

static struct cursor from(struct cursor in, uint64_t offset)
{
    cursor_take(&in, offset);
    return in;
}

void go_table_find(struct go_table *table, const struct elf_file *file)
{
    Elf_Data *data = elf_getdata(elf_file_section(file, ".gopclntab", NULL)
                                     ?: elf_file_section(file, ".data.rel.ro.gopclntab", NULL),
                                 NULL);
    struct cursor whole = cursor_over(data ? data->d_buf : NULL, data ? data->d_size : 0),
                  in = whole;
    uint32_t magic = cursor_u32(&in);
    cursor_u16(&in);
    struct go_table found = {.quantum = cursor_u8(&in), .has_start_lines = magic == magic_1_20};
    bool is_wide = cursor_u8(&in) == 8;
    found.count = cursor_u64(&in);
    cursor_u64(&in); /* source files */
    found.text_start = cursor_u64(&in);
    found.names = from(whole, cursor_u64(&in));
    cursor_take(&in, 16); /* where the units and the files are */
    found.pc_values = from(whole, cursor_u64(&in));
    found.functions = from(whole, cursor_u64(&in));
    /* A start of 0 awaits relocation, and guessing it would shift every name. */
    if (!in.failed && is_wide && found.quantum && found.text_start &&
        (magic == magic_1_18 || magic == magic_1_20) && found.count < found.functions.left / 8)
        *table = found;
}

static uint64_t start_of(const struct go_table *table, uint32_t index)
{
    struct cursor in = from(table->functions, (uint64_t)index * 8);
    return table->text_start + cursor_u32(&in);
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
    if (!table->count || address < start_of(table, 0) || address >= start_of(table, table->count))
        return false;
    uint32_t low = 0, high = table->count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(start_of(table, middle) <= address ? &low : &high) = middle;
    }
    struct cursor entry = from(table->functions, (uint64_t)low * 8 + 4);
    struct cursor in = from(table->functions, (uint64_t)cursor_u32(&entry) + 4);
    struct cursor name = from(table->names, cursor_u32(&in));
    cursor_take(&in, 8); /* arguments, deferred return */
    *function = (struct go_function){start_of(table, low), start_of(table, high),
                                     cursor_string(&name), cursor_u32(&in)};
    cursor_take(&in, table->has_start_lines ? 21 : 17); /* more tables, its unit, its id */
    function->flags = cursor_u8(&in);
    return !in.failed && !name.failed;
}

static uint32_t read_varint(struct cursor *in)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x80; shift < 32 && (byte & 0x80); shift += 7)
        value |= ((byte = cursor_u8(in)) & 0x7f) << shift;
    return value;
}

/* These move to the thread's own stack, and are the first frame on it. */
static bool starts_system_stack(const char *name)
{
    return strcmp(name, "runtime.mcall") == 0 || strcmp(name, "runtime.morestack") == 0 ||
           strcmp(name, "runtime.systemstack") == 0;
}

uint64_t go_rule(const struct go_table *table, const struct go_function *function, uint64_t address,
                 struct rule_draft *draft)
{
    bool is_outermost = (function->flags & FLAG_TOP_FRAME) || starts_system_stack(function->name);
    rule_draft_begin(draft, is_outermost ? RULE_OUTERMOST : RULE_NONE, 0, 0);
    if (is_outermost || (function->flags & FLAG_WRITES_SP) || !function->sp_table)
        return function->end;

    /* Pairs of a change in the frame's size, zigzag-coded, and how far that holds. */
    struct cursor in = from(table->pc_values, function->sp_table);
    int64_t size = -1;
    for (uint64_t end = function->start; !in.failed;) {
        uint32_t change = read_varint(&in);
        if (!change && end != function->start)
            break;
        size += change & 1 ? -(int64_t)(change >> 1) - 1 : (int64_t)(change >> 1);
        end += (uint64_t)read_varint(&in) * table->quantum;
        if (address >= end)
            continue;
        if (size >= 0 && size < INT32_MAX / 2) {
            bool call_pushes = ARCH_RETURN == ARCH_PC;
            rule_draft_begin(draft, RULE_STEPS, ARCH_SP, (int32_t)size + 8 * call_pushes);
            if (call_pushes || size)
                rule_draft_save(draft, ARCH_RETURN, call_pushes ? -8 : (int32_t)-size);
        }
        return MIN(end, function->end);
    }
    return function->end;
}
