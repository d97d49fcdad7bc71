#include "inspect/child/debug_file.h"

#include <elfutils/libdwelf.h>

#include "inspect/child/sections.h"
#include "inspect/protocol.h"

static bool read_supplement_link(struct binary *binary, const char **path,
                                 char id[ELF_BUILD_ID_SIZE])
{
    Dwarf *dwarf = binary_dwarf(binary);
    const void *bytes = NULL;
    ssize_t size = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, path, &bytes) : 0;
    elf_file_format_id(bytes, size, id);
    return size > 0;
}

bool debug_file_is_missing(const struct binary *binary)
{
    return !binary->debug && !elf_file_has_dwarf(binary->file);
}

/* A file may be installed while we hold the binary, so each round asks anew. */
static bool is_due(uint64_t *last_round, uint64_t round)
{
    bool is_new = *last_round != round;
    *last_round = round;
    return is_new;
}

static bool write_wish(struct binary *binary, enum inspect_wish wish, const char *id,
                       const char *name, struct buffer *reply)
{
    binary->wish = wish;
    buffer_add_value(reply, uint8_t, wish);
    buffer_add_string(reply, id);
    buffer_add_string(reply, name);
    return true;
}

bool debug_file_wish(struct binary *binary, const struct inspect_request *request,
                     const uint64_t *offsets, struct buffer *reply)
{
    if (debug_file_is_missing(binary))
        return is_due(&binary->debug_round, request->search_round) &&
               write_wish(binary, INSPECT_WISH_DEBUG_FILE, binary->file->build_id,
                          dwelf_elf_gnu_debuglink(binary->file->elf, &(GElf_Word){0}), reply);
    if (request->verb != INSPECT_NAMES)
        return false;
    char id[ELF_BUILD_ID_SIZE];
    const char *path;
    if (!binary->supplement && read_supplement_link(binary, &path, id) &&
        is_due(&binary->supplement_round, request->search_round))
        return write_wish(binary, INSPECT_WISH_SUPPLEMENT, id, path, reply);
    (void)offsets;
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
    if (!elf_file_has_dwarf(debug) && !elf_file_section(debug, ".symtab", NULL))
        return false;
    if (*file->build_id)
        return strcmp(file->build_id, debug->build_id) == 0;
    GElf_Word crc;
    return dwelf_elf_gnu_debuglink(file->elf, &crc) && crc == sections_file_crc(debug);
}

bool debug_file_offer(struct binary *binary, int fd)
{
    struct elf_file *offered = elf_file_open(fd);
    char id[ELF_BUILD_ID_SIZE];
    const char *path;
    if (offered && binary->wish == INSPECT_WISH_DEBUG_FILE && !binary->debug &&
        belongs_to(offered, binary->file)) {
        binary_add_debug_file(binary, offered);
        return true;
    }
    if (offered && binary->wish == INSPECT_WISH_SUPPLEMENT && !binary->supplement &&
        read_supplement_link(binary, &path, id) && strcmp(id, offered->build_id) == 0 &&
        elf_file_dwarf(offered)) {
        binary->supplement = offered;
        dwarf_setalt(binary_dwarf(binary), elf_file_dwarf(offered));
        return true;
    }
    elf_file_free(offered);
    return false;
}
