#include "inspect/child/line_table.h"

#include <dwarf.h>

#include "inspect/child/dwarf_bytes.h"

struct header {
    const struct line_sections *sections;
    unsigned version, offset_size;
    uint8_t instruction_size, line_range, first_special;
    int8_t line_base;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
};

struct machine {
    struct line_row row;
    VEC(struct line_row) rows; /* of the sequence so far */
    uint32_t first_line;
    bool is_live, is_disordered;
};

static const char *string_at(struct cursor section, uint64_t offset)
{
    struct cursor in = dwarf_bytes_from(section, offset);
    return cursor_string(&in);
}

/* Sets `text` or `number`, whichever the form holds. */
static void read_field(struct cursor *in, const struct header *header, uint64_t form,
                       const char **text, uint64_t *number)
{
    switch (form) {
    case DW_FORM_string:
        *text = cursor_string(in);
        break;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        *text = string_at(form == DW_FORM_strp ? header->sections->strings
                                               : header->sections->line_strings,
                          dwarf_bytes_word(in, header->offset_size));
        break;
    case DW_FORM_udata:
        *number = dwarf_bytes_uleb(in);
        break;
    case DW_FORM_data1:
        *number = cursor_u8(in);
        break;
    case DW_FORM_data2:
        *number = cursor_u16(in);
        break;
    case DW_FORM_data4:
    case DW_FORM_data8:
        *number = dwarf_bytes_word(in, form == DW_FORM_data8 ? 8 : 4);
        break;
    case DW_FORM_data16:
        cursor_take(in, 16);
        break;
    default:
        cursor_take(in, form == DW_FORM_block ? dwarf_bytes_uleb(in) : UINT64_MAX);
    }
}

/* From DWARF 5 on, the list of directories and that of files each say what their entries hold. */
static void read_entries(struct line_table *table, struct cursor *in, const struct header *header,
                         bool are_files)
{
    unsigned fields = cursor_u8(in);
    const struct cursor first_field = *in;
    for (unsigned i = 0; i < 2 * fields; i++)
        dwarf_bytes_uleb(in);
    for (uint64_t left = dwarf_bytes_uleb(in); left && fields && !in->failed; left--) {
        struct line_file entry = {0};
        struct cursor format = first_field;
        for (unsigned i = 0; i < fields; i++) {
            uint64_t content = dwarf_bytes_uleb(&format), number = 0;
            const char *text = NULL;
            read_field(in, header, dwarf_bytes_uleb(&format), &text, &number);
            entry.name = content == DW_LNCT_path ? text : entry.name;
            entry.directory = content == DW_LNCT_directory_index ? number : entry.directory;
        }
        if (are_files)
            vec_add(&table->files, entry);
        else
            vec_add(&table->directories, entry.name);
    }
}

/* Before DWARF 5 both lists count from 1, and directory 0 is the compiler's. */
static void read_old_entries(struct line_table *table, struct cursor *in, const char *directory)
{
    vec_add(&table->directories, directory);
    for (const char *name; *(name = cursor_string(in));)
        vec_add(&table->directories, name);
    vec_add(&table->files, {0});
    for (const char *name; *(name = cursor_string(in));) {
        vec_add(&table->files, {name, dwarf_bytes_uleb(in)});
        dwarf_bytes_uleb(in); /* its time */
        dwarf_bytes_uleb(in); /* its size */
    }
}

/* Leaves `in` at the program. */
static bool read_header(struct line_table *table, struct cursor *in, struct header *header,
                        const char *directory)
{
    uint64_t length = cursor_u32(in);
    header->offset_size = length == UINT32_MAX ? 8 : 4;
    *in = dwarf_bytes_part(in, length == UINT32_MAX ? cursor_u64(in) : length);
    header->version = cursor_u16(in);
    cursor_take(in, header->version >= 5 ? 2 : 0); /* the sizes of addresses and of segments */
    struct cursor rest = dwarf_bytes_part(in, dwarf_bytes_word(in, header->offset_size));
    header->instruction_size = cursor_u8(&rest);
    cursor_take(&rest, header->version >= 4 ? 2 : 1); /* for VLIW, and for breakpoints */
    header->line_base = (int8_t)cursor_u8(&rest);
    header->line_range = cursor_u8(&rest);
    header->first_special = cursor_u8(&rest);
    header->operand_counts = cursor_take(&rest, header->first_special - 1ULL);
    if (rest.failed || header->version < 2 || header->version > 5 || !header->line_range)
        return false;
    if (header->version < 5) {
        read_old_entries(table, &rest, directory);
    } else {
        read_entries(table, &rest, header, false);
        read_entries(table, &rest, header, true);
    }
    return !rest.failed;
}

/* Of the rows at one address only the last covers any code. */
static void add_row(struct machine *machine)
{
    struct line_row *last = machine->rows.len ? vec_last(&machine->rows) : NULL;
    if (!last)
        machine->first_line = machine->row.line;
    machine->is_disordered |= last && last->address > machine->row.address;
    if (last && last->address == machine->row.address)
        *last = machine->row;
    else
        vec_add(&machine->rows, machine->row);
}

static void end_sequence(struct line_table *table, struct machine *machine)
{
    uint64_t end = machine->row.address,
             start = machine->rows.len ? machine->rows.at->address : end;
    if (!machine->is_live)
        table->discarded_end = MAX(table->discarded_end, end);
    else if (start < end && !machine->is_disordered)
        vec_add(&table->sequences,
                {start, end, 0,
                 mem_copy(machine->rows.at, machine->rows.len * sizeof(struct line_row)),
                 machine->rows.len, machine->first_line});
    machine->row = (struct line_row){.file = 1, .line = 1};
    machine->rows.len = 0;
    machine->is_live = machine->is_disordered = false;
}

static void run_extended(struct line_table *table, struct machine *machine, struct cursor operation)
{
    uint8_t opcode = cursor_u8(&operation);
    size_t size = operation.left;
    if (opcode == DW_LNE_end_sequence)
        end_sequence(table, machine);
    if (opcode != DW_LNE_set_address)
        return;
    machine->row.address = dwarf_bytes_word(&operation, size);
    /* The first decides, since gold gives the later ones their offsets in the discarded section. */
    if (!machine->rows.len)
        machine->is_live = !dwarf_bytes_is_discarded(machine->row.address, size);
}

static void run_standard(struct machine *machine, const struct header *header, uint8_t opcode,
                         struct cursor *in)
{
    struct line_row *row = &machine->row;
    switch (opcode) {
    case DW_LNS_copy:
        add_row(machine);
        break;
    case DW_LNS_advance_pc:
        row->address += dwarf_bytes_uleb(in) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)dwarf_bytes_leb128(in, true);
        break;
    case DW_LNS_set_file:
        row->file = dwarf_bytes_uleb(in);
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)(UINT8_MAX - header->first_special) / header->line_range *
                        header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(in);
        break;
    default:
        for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
            dwarf_bytes_uleb(in);
    }
}

static void run_program(struct line_table *table, const struct header *header, struct cursor in)
{
    struct machine machine = {.row = {.file = 1, .line = 1}};
    while (in.left) {
        uint8_t opcode = cursor_u8(&in);
        if (opcode >= header->first_special) {
            int special = opcode - header->first_special;
            machine.row.address +=
                (uint64_t)special / header->line_range * header->instruction_size;
            machine.row.line += header->line_base + special % header->line_range;
            add_row(&machine);
        } else if (opcode) {
            run_standard(&machine, header, opcode, &in);
        } else {
            run_extended(table, &machine, dwarf_bytes_part(&in, dwarf_bytes_uleb(&in)));
        }
    }
    vec_free(&machine.rows);
}

static int compare_sequences(const void *a, const void *b)
{
    const struct line_sequence *first = a, *second = b;
    return COMPARE(first->start, second->start) ?: COMPARE(second->first_line, first->first_line);
}

void line_table_read(struct line_table *table, const struct line_sections *sections,
                     uint64_t offset, const char *directory)
{
    struct header header = {sections};
    struct cursor in = dwarf_bytes_from(sections->lines, offset);
    if (read_header(table, &in, &header, directory))
        run_program(table, &header, in);
    vec_sort(&table->sequences, compare_sequences);
    uint64_t reach = 0;
    vec_each(sequence, &table->sequences)
        sequence->reach = reach = MAX(reach, sequence->end);
}

const struct line_row *line_sequence_row(const struct line_sequence *sequence, uint64_t address)
{
    return &sequence->at[MAX(vec_count_while(sequence, row, row->address <= address), 1) - 1];
}

const char *line_table_path(struct line_table *table, uint64_t file)
{
    struct line_file *entry = file < table->files.len ? &table->files.at[file] : NULL;
    if (!entry || !entry->name || !*entry->name)
        return NULL;
    const char *directory =
        entry->directory < table->directories.len ? table->directories.at[entry->directory] : NULL;
    if (*entry->name == '/' || !directory || !*directory)
        return entry->name;
    if (!entry->path)
        entry->path = mem_printf("%s/%s", directory, entry->name);
    return entry->path;
}

void line_table_free(struct line_table *table)
{
    vec_each(file, &table->files)
        free(file->path);
    vec_each(sequence, &table->sequences)
        free(sequence->at);
    vec_free(&table->directories);
    vec_free(&table->files);
    vec_free(&table->sequences);
}
