#include "pmcctl/binary/program.h"

#include <dwarf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "demangle/demangle.h"

static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                         .find_debuginfo = dwfl_standard_find_debuginfo};

static char *build_id_of(const struct program *program)
{
    const unsigned char *bytes;
    GElf_Addr ignored;
    struct buffer text = {0};
    buffer_extend(&text, 0);
    for (int i = 0, size = dwfl_module_build_id(program->module, &bytes, &ignored); i < size; i++)
        buffer_printf(&text, "%02x", bytes[i]);
    return text.at;
}

static void note_symbols(struct program *program)
{
    for (int i = 0, count = dwfl_module_getsymtab(program->module); i < count; i++) {
        GElf_Sym symbol;
        const char *name = dwfl_module_getsym(program->module, i, &symbol, NULL);
        if (name)
            gnat_note_symbol(&program->gnat, name, GELF_ST_TYPE(symbol.st_info));
    }
}

static int read_elf(struct program *program, const char *path, int *fd, struct error *error)
{
    GElf_Ehdr header;
    if ((program->session = dwfl_begin(&callbacks)) &&
        (program->module = dwfl_report_elf(program->session, path, path, *fd, 0, true))) {
        take_fd(fd);
        dwfl_report_end(program->session, NULL, NULL);
        program->elf = dwfl_module_getelf(program->module, &program->bias);
    }
    if (!program->elf || !gelf_getehdr(program->elf, &header))
        return fail(error, ENOEXEC,
                    "%s is not the binary that ran: it is no ELF file" CURE
                    "name the right one with --program",
                    path);
    program->machine = header.e_machine;
    program->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    note_symbols(program);
    return 0;
}

int program_open(struct program *program, const struct answer *answer, const Pmcd__Row *row,
                 const char *path, struct error *error)
{
    AUTO_FREE char *recorded = answer_text(answer, row, "path"),
                   *wanted = answer_text(answer, row, "build_id");
    if (!answer_value(answer, row, "size"))
        return fail(error, ENOTSUP, "the code of %s is in no file", recorded);
    AUTO_FREE char *found_path = path_find(recorded);
    path = path ?: found_path;
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(path, &status);
    if (fd < 0)
        return fail(error, -fd, "cannot read %s (%s)" CURE "name a copy of it with --program", path,
                    strerror(-fd));
    TRY(read_elf(program, path, &fd, error));
    program->mtime_ns = file_mtime_ns(&status);
    AUTO_FREE char *found = build_id_of(program);
    if (*wanted && strcmp(found, wanted) != 0)
        return fail(error, ESTALE,
                    "%s is not the binary that ran: its build ID is %s, not %s" CURE
                    "record again, or name the old one with --program",
                    path, *found ? found : "missing", wanted);
    if (!*wanted && (status.st_size != answer_integer(answer, row, "size") ||
                     program->mtime_ns != answer_integer(answer, row, "mtime_ns")))
        return fail(
            error, ESTALE,
            "%s is not the binary that ran: that had no build ID, and another size or time" CURE
            "record again",
            path);
    return 0;
}

void program_close(struct program *program)
{
    dwfl_end(program->session);
    gnat_units_free(&program->gnat);
    *program = (struct program){0};
}

static bool find_segment(const struct program *program, uint64_t where, bool is_offset,
                         GElf_Phdr *segment)
{
    size_t count = 0;
    elf_getphdrnum(program->elf, &count);
    for (size_t i = 0; i < count; i++)
        if (gelf_getphdr(program->elf, (int)i, segment) && segment->p_type == PT_LOAD &&
            (segment->p_flags & PF_X) &&
            where - (is_offset ? segment->p_offset : segment->p_vaddr) < segment->p_filesz)
            return true;
    return false;
}

uint64_t program_address(const struct program *program, uint64_t offset)
{
    GElf_Phdr segment;
    return find_segment(program, offset, true, &segment)
               ? offset - segment.p_offset + segment.p_vaddr
               : 0;
}

const uint8_t *program_code(const struct program *program, uint64_t address, size_t *size)
{
    GElf_Phdr segment;
    size_t file_size;
    const char *file = elf_rawfile(program->elf, &file_size);
    if (!file || !find_segment(program, address, false, &segment))
        return NULL;
    uint64_t within = address - segment.p_vaddr;
    if (segment.p_offset > file_size || segment.p_filesz > file_size - segment.p_offset)
        return NULL;
    *size = segment.p_filesz - within;
    return (const uint8_t *)file + segment.p_offset + within;
}

static char *name_of(const struct program *program, const char *symbol)
{
    AUTO_FREE char *name = demangle_symbol(symbol, &program->gnat);
    return text_clean(name);
}

char *program_symbol(const struct program *program, uint64_t address, uint64_t *start,
                     uint64_t *size)
{
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name = dwfl_module_addrinfo(program->module, address + program->bias, &offset,
                                            &symbol, NULL, NULL, NULL);
    if (!name || offset >= symbol.st_size)
        return NULL;
    *start = address - offset;
    *size = symbol.st_size;
    return name_of(program, name);
}

char *program_import(const struct program *program, uint64_t slot)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(program->elf, section));) {
        GElf_Shdr header, table_header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Scn *table = elf_getscn(program->elf, header.sh_link);
        Elf_Data *relocations = elf_getdata(section, NULL);
        GElf_Rela relocation;
        GElf_Sym symbol;
        for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
            if (relocation.r_offset != slot || !gelf_getshdr(table, &table_header) ||
                !gelf_getsym(elf_getdata(table, NULL), GELF_R_SYM(relocation.r_info), &symbol))
                continue;
            const char *name = elf_strptr(program->elf, table_header.sh_link, symbol.st_name);
            return name && *name ? name_of(program, name) : NULL;
        }
    }
    return NULL;
}

static int take_if_around(Dwarf_Die *function, void *argument)
{
    struct program_finder *finder = argument;
    if (dwarf_haspc(function, finder->address) <= 0)
        return DWARF_CB_OK;
    finder->function = *function;
    return DWARF_CB_ABORT;
}

static bool is_around(Dwarf_Die *scope, uint64_t address)
{
    return scope->addr && dwarf_haspc(scope, address) > 0;
}

/* Unit by unit: libdwfl's own look-up needs .debug_aranges, which clang leaves out. */
static bool find_function(const struct program *program, struct program_finder *finder,
                          uint64_t address)
{
    Dwarf_Addr bias;
    if (!dwfl_module_getdwarf(program->module, &bias))
        return false;
    finder->address = address + program->bias - bias;
    if (!finder->unit || !is_around(finder->unit, finder->address))
        for (finder->unit = NULL;
             (finder->unit = dwfl_module_nextcu(program->module, finder->unit, &bias)) &&
             !is_around(finder->unit, finder->address);) {
        }
    if (finder->unit && !is_around(&finder->function, finder->address)) {
        finder->function = (Dwarf_Die){0};
        dwarf_getfuncs(finder->unit, take_if_around, finder, 0);
    }
    return finder->unit;
}

static const void *origin_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    return dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin)
               ? origin.addr
               : function->addr;
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    for (int is_over = dwarf_child(scope, scope); !is_over; is_over = dwarf_siblingof(scope, scope))
        if (is_around(scope, address))
            return true;
    return false;
}

size_t program_lines(const struct program *program, struct program_finder *finder, uint64_t address,
                     struct program_line lines[PROGRAM_DEEPEST])
{
    if (!find_function(program, finder, address))
        return 0;
    Dwarf_Die scope = finder->function;
    size_t count = 1;
    lines[0] = (struct program_line){scope.addr ? origin_of(&scope) : NULL};
    while (scope.addr && count < PROGRAM_DEEPEST && enter_scope(&scope, finder->address)) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        Dwarf_Attribute attribute;
        Dwarf_Word line = 0;
        dwarf_formudata(dwarf_attr(&scope, DW_AT_call_line, &attribute), &line);
        lines[count - 1].line = (int)line;
        lines[count++] = (struct program_line){origin_of(&scope)};
    }
    dwarf_lineno(dwarf_getsrc_die(finder->unit, finder->address), &lines[count - 1].line);
    return count;
}
