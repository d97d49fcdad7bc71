#include "inspect/child/go_table.h"

#include "base/scope.h"
#include "inspect/child/segments.h"

static const uint32_t magic_1_18 = 0xfffffff0, magic_1_20 = 0xfffffff1;

/* The words of runtime.moduledata. The later ones move from one release of Go to the next. */
enum {
    MODULE_HEADER = 0,
    MODULE_NAMES = 1,
    MODULE_FUNCTIONS = 13,
    MODULE_MIN_PC = 20,
    MODULE_MAX_PC = 21,
    MODULE_TEXT = 22,
    MODULE_EARLIEST_FUNCTION_DATA = 38,
    MODULE_WORDS = 52,
};
enum { LONGEST_HEADER = 256, PCDATA_INLINE_INDEX = 2, FUNCDATA_INLINE_TREE = 3 };
enum { TREES_TO_CHECK = 32 };

static struct cursor from(struct cursor in, uint64_t offset)
{
    cursor_take(&in, offset);
    return in;
}

static uint32_t u32_at(struct cursor in, uint64_t offset)
{
    cursor_take(&in, offset);
    return cursor_u32(&in);
}

static const char *string_at(struct cursor in, uint64_t offset)
{
    cursor_take(&in, offset);
    const char *text = cursor_string(&in);
    return *text ? text : NULL;
}

static uint64_t start_of(const struct go_table *table, uint32_t index)
{
    return table->text_start + u32_at(table->functions, (uint64_t)index * 8);
}

static bool read_function(const struct go_table *table, uint32_t index,
                          struct go_function *function)
{
    struct cursor in = from(table->functions, u32_at(table->functions, (uint64_t)index * 8 + 4));
    *function =
        (struct go_function){.start = start_of(table, index), .end = start_of(table, index + 1)};
    cursor_u32(&in); /* its start */
    function->name = string_at(table->names, cursor_u32(&in));
    cursor_take(&in, 8); /* arguments, deferred return */
    function->sp_table = cursor_u32(&in);
    function->file_table = cursor_u32(&in);
    function->line_table = cursor_u32(&in);
    uint64_t table_count = cursor_u32(&in);
    function->unit = cursor_u32(&in);
    function->start_line = table->is_from_1_20 ? cursor_u32(&in) : 0;
    cursor_u8(&in); /* its id */
    function->flags = cursor_u8(&in);
    cursor_u8(&in);
    unsigned data_count = cursor_u8(&in);
    if (table_count > PCDATA_INLINE_INDEX && data_count > FUNCDATA_INLINE_TREE) {
        function->inline_tree = u32_at(in, (table_count + FUNCDATA_INLINE_TREE) * 4);
        if (function->inline_tree != UINT32_MAX)
            function->inline_table = u32_at(in, PCDATA_INLINE_INDEX * sizeof(uint32_t));
    }
    return !in.failed && function->name;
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
    return read_function(table, low, function);
}

static uint32_t read_varint(struct cursor *in)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x80; shift < 32 && (byte & 0x80); shift += 7)
        value |= ((byte = cursor_u8(in)) & 0x7f) << shift;
    return value;
}

int32_t go_value_at(const struct go_table *table, const struct go_function *function,
                    uint32_t which, uint64_t address, uint64_t *end)
{
    /* Pairs of a change in the value, zigzag-coded, and how far that holds. */
    struct cursor in = from(table->pc_values, which);
    uint32_t value = UINT32_MAX;
    uint64_t reach = function->start;
    for (bool is_first = true; which && reach <= address; is_first = false) {
        uint32_t change = read_varint(&in);
        if (in.failed || (!change && !is_first))
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        reach += (uint64_t)read_varint(&in) * table->quantum;
    }
    if (end)
        *end = reach > address ? MIN(reach, function->end) : function->end;
    return reach > address ? (int32_t)value : -1;
}

const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         int32_t number)
{
    struct cursor in = from(table->units, ((uint64_t)function->unit + (uint32_t)number) * 4);
    uint32_t offset = cursor_u32(&in);
    return number < 0 || in.failed ? NULL : string_at(table->files, offset);
}

bool go_inlined_call(const struct go_table *table, const struct go_function *function,
                     int32_t index, struct go_inlined_call *call)
{
    uint64_t size = table->is_from_1_20 ? 16 : 20, name_at = table->is_from_1_20 ? 4 : 12;
    struct cursor in =
        from(table->function_data, function->inline_tree + (uint32_t)index * size + name_at);
    uint64_t name = cursor_u32(&in);
    call->site = function->start + cursor_u32(&in);
    call->start_line = table->is_from_1_20 ? cursor_u32(&in) : 0;
    call->name = string_at(table->names, name);
    /* A name follows another's end, and a caller comes before what is inlined into it. */
    return !in.failed && call->name && (!name || !call->name[-1]) && call->site < function->end &&
           go_value_at(table, function, function->inline_table, call->site, NULL) < index;
}

static bool has_sound_inline_trees(const struct go_table *table)
{
    struct go_function function;
    struct go_inlined_call call;
    uint32_t checked = 0;
    for (uint32_t i = 0; i < table->count && checked < TREES_TO_CHECK; i++) {
        if (!read_function(table, i, &function) || !function.inline_table)
            continue;
        if (!go_inlined_call(table, &function, 0, &call))
            return false;
        checked += call.name != (const char *)table->names.at; /* or zeros would fit */
    }
    return checked;
}

/* No version number tells which word points to it, so it is the one under which the trees fit. */
static void find_function_data(struct go_table *table, const struct elf_file *file,
                               const uint64_t module[MODULE_WORDS])
{
    for (size_t word = MODULE_EARLIEST_FUNCTION_DATA; word < MODULE_WORDS; word++) {
        table->function_data = segments_at(file, module[word]);
        if (has_sound_inline_trees(table))
            return;
    }
    table->function_data = (struct cursor){0};
}

static bool read_module(struct go_table *table, const struct elf_file *file,
                        const uint64_t module[MODULE_WORDS])
{
    uint64_t header = module[MODULE_HEADER];
    if (module[MODULE_NAMES] - header - 1 >= LONGEST_HEADER)
        return false;
    struct cursor whole = segments_at(file, header), in = whole;
    uint32_t magic = cursor_u32(&in);
    cursor_u16(&in);
    struct go_table found = {.text_start = module[MODULE_TEXT],
                             .quantum = cursor_u8(&in),
                             .is_from_1_20 = magic == magic_1_20};
    bool is_wide = cursor_u8(&in) == 8;
    uint64_t count = cursor_u64(&in);
    cursor_take(&in, 16); /* the number of files, and until Go 1.26 the start of the text */
    found.names = from(whole, cursor_u64(&in));
    found.units = from(whole, cursor_u64(&in));
    found.files = from(whole, cursor_u64(&in));
    found.pc_values = from(whole, cursor_u64(&in));
    uint64_t functions = cursor_u64(&in);
    found.functions = from(whole, functions);
    found.count = count;
    if (in.failed || (magic != magic_1_18 && magic != magic_1_20) || !is_wide || !found.quantum ||
        header + functions != module[MODULE_FUNCTIONS] || count >= found.functions.left / 8)
        return false;
    /* Otherwise the linker has moved parts of the text apart, which would shift the names. */
    if (start_of(&found, 0) != module[MODULE_MIN_PC] ||
        start_of(&found, found.count) != module[MODULE_MAX_PC])
        return false;
    find_function_data(&found, file, module);
    *table = found;
    return true;
}

/* This spares other programs the search. */
static bool may_be_go(const struct elf_file *file)
{
    static const char *const signs[] = {".noptrdata", ".go.buildinfo", ".gopclntab", ".go.module"};
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (elf_file_section(file, signs[i], NULL))
            return true;
    return !elf_file_section(file, ".text", NULL);
}

void go_table_find(struct go_table *table, const struct elf_file *file)
{
    if (file->header.e_ident[EI_CLASS] != ELFCLASS64 || !may_be_go(file))
        return;
    size_t index = 0;
    elf_getphdrnum(file->elf, &index);
    /* From the last, since an earlier one has what is constant once relocated, and is larger. */
    for (GElf_Phdr segment; index-- && gelf_getphdr(file->elf, (int)index, &segment);) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W))
            continue;
        size_t count;
        AUTO_FREE uint64_t *words = segments_relocated_words(file, &segment, &count);
        for (size_t at = 0; at + MODULE_WORDS <= count; at++)
            if (read_module(table, file, words + at))
                return;
    }
}
