#include "inspect/child/debug_file.h"

#include <elfutils/libdwelf.h>

#include "inspect/child/dwarf_bytes.h"
#include "inspect/child/sections.h"
#include "inspect/protocol.h"

/* DWARF 5's form of the link, which the supplement has too, with a checksum for an ID. */
static bool read_debug_sup(const struct elf_file *file, const char **path,
                           char id[ELF_BUILD_ID_SIZE])
{
    struct cursor in = dwarf_bytes_from(sections_content(file, ".debug_sup"), 3);
    *path = cursor_string(&in);
    struct cursor checksum = dwarf_bytes_part(&in, dwarf_bytes_uleb(&in));
    elf_file_format_id(checksum.at, (ssize_t)checksum.left, id);
    return *id;
}

static bool read_supplement_link(struct binary *binary, const char **path,
                                 char id[ELF_BUILD_ID_SIZE])
{
    Dwarf *dwarf = binary_dwarf(binary);
    const void *bytes = NULL;
    ssize_t size = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, path, &bytes) : 0;
    elf_file_format_id(bytes, size, id);
    return size > 0 || (dwarf && read_debug_sup(binary->debug ?: binary->file, path, id));
}

bool debug_file_is_missing(const struct binary *binary)
{
    return !binary->debug && !binary->file->has_dwarf;
}

/* A file may be installed while we hold the binary, so each round asks anew. */
static bool is_due(uint64_t *last_round, uint64_t round)
{
    bool is_new = *last_round != round;
    *last_round = round;
    return is_new;
}

static bool write_need(struct binary *binary, enum inspect_need need, const char *id,
                       const char *name, struct buffer *reply)
{
    binary->need = need;
    buffer_add_value(reply, uint8_t, need);
    buffer_add_string(reply, id);
    buffer_add_string(reply, name);
    return true;
}

static bool ask_for_split_unit(struct binary *binary, uint64_t offset, uint64_t round,
                               struct buffer *reply)
{
    uint64_t address;
    struct unit *unit = elf_file_address_of(binary->file, offset, &address)
                            ? lines_unit(binary_lines(binary), address)
                            : NULL;
    const char *name = unit && unit->search_round != round ? unit_missing_split(unit) : NULL;
    if (!name || (binary->package && unit_add_split(unit, binary->package)))
        return false;
    binary->asking_unit = unit;
    if (!binary->package && is_due(&binary->package_round, round))
        return write_need(binary, NEED_PACKAGE, "", "", reply);
    unit->search_round = round;
    write_need(binary, NEED_SPLIT_UNIT, "", name, reply);
    buffer_add_string(reply, die_string(&unit->die, DW_AT_comp_dir));
    return true;
}

bool debug_file_ask(struct binary *binary, const struct inspect_request *request,
                    const uint64_t *offsets, struct buffer *reply)
{
    if (debug_file_is_missing(binary))
        return is_due(&binary->debug_round, request->search_round) &&
               write_need(binary, NEED_DEBUG_FILE, binary->file->build_id,
                          dwelf_elf_gnu_debuglink(binary->file->elf, &(GElf_Word){0}), reply);
    if (request->verb != INSPECT_NAMES)
        return false;
    char id[ELF_BUILD_ID_SIZE];
    const char *path;
    if (!binary->supplement && read_supplement_link(binary, &path, id) &&
        is_due(&binary->supplement_round, request->search_round))
        return write_need(binary, NEED_SUPPLEMENT, id, path, reply);
    for (size_t i = 0; i < request->count; i++)
        if (ask_for_split_unit(binary, offsets[i], request->search_round, reply))
            return true;
    return false;
}

static bool belongs_to(const struct elf_file *debug, const struct elf_file *file)
{
    /* A build ID can be copied, or fixed by the build; the code's extent tells most of those apart.
     */
    GElf_Shdr ours, theirs;
    if (elf_file_any_section(file, ".text", &ours) &&
        (!elf_file_any_section(debug, ".text", &theirs) || ours.sh_addr != theirs.sh_addr ||
         ours.sh_size != theirs.sh_size))
        return false;
    if (!debug->has_dwarf && !elf_file_section(debug, ".symtab", NULL))
        return false;
    if (*file->build_id)
        return strcmp(file->build_id, debug->build_id) == 0;
    GElf_Word crc;
    return dwelf_elf_gnu_debuglink(file->elf, &crc) && crc == sections_file_crc(debug);
}

static bool take_debug_file(struct binary *binary, struct elf_file *offered)
{
    if (binary->debug || !belongs_to(offered, binary->file))
        return false;
    binary_add_debug_file(binary, offered);
    return true;
}

static bool take_supplement(struct binary *binary, struct elf_file *offered)
{
    char id[ELF_BUILD_ID_SIZE], checksum[ELF_BUILD_ID_SIZE];
    const char *path;
    if (binary->supplement || !read_supplement_link(binary, &path, id))
        return false;
    bool matches =
        strcmp(id, offered->build_id) == 0 ||
        (read_debug_sup(offered, &path, checksum) && !*path && strcmp(id, checksum) == 0);
    if (!matches || !elf_file_dwarf(offered))
        return false;
    binary->supplement = offered;
    dwarf_setalt(binary_dwarf(binary), elf_file_dwarf(offered));
    /* What was worked out without it may lack names. */
    binary->asking_unit = NULL;
    lines_free(&binary->lines);
    return true;
}

static bool take_split_file(struct binary *binary, struct elf_file *offered)
{
    struct unit *unit = binary->asking_unit;
    bool is_package = split_unit_is_package(offered);
    if (!unit || !unit_missing_split(unit) || (is_package && binary->package) ||
        !unit_add_split(unit, offered))
        return false;
    elf_file_close_fd(offered); /* a program can have thousands */
    *(is_package ? &binary->package : &unit->split_file) = offered;
    return true;
}

bool debug_file_offer(struct binary *binary, int fd)
{
    struct elf_file *offered = elf_file_open(fd);
    bool is_taken =
        offered && (binary->need == NEED_DEBUG_FILE   ? take_debug_file
                    : binary->need == NEED_SUPPLEMENT ? take_supplement
                                                      : take_split_file)(binary, offered);
    if (!is_taken)
        elf_file_free(offered);
    return is_taken;
}
