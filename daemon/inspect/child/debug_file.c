#include "inspect/child/debug_file.h"

#include <elfutils/libdwelf.h>

#include "base/clock.h"
#include "inspect/child/sections.h"
#include "inspect/protocol.h"

/* It may be installed while we still hold the binary. */
static const int64_t asking_interval = SECOND;

static bool read_supplement_link(struct binary *binary, const char **path,
                                 char id[ELF_BUILD_ID_SIZE])
{
    Dwarf *dwarf = binary_dwarf(binary);
    const void *bytes = NULL;
    ssize_t size = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, path, &bytes) : 0;
    elf_file_format_id(bytes, size, id);
    return size > 0;
}

bool debug_file_wish(struct binary *binary, bool needs_lines, struct buffer *reply)
{
    int64_t now = clock_monotonic();
    char id[ELF_BUILD_ID_SIZE];
    const char *link = NULL;
    if (!binary->debug && !elf_file_has_dwarf(binary->file) && now >= binary->next_wish) {
        binary->next_wish = INT64_MAX; /* however long the search takes, once is enough */
        binary->wishes_supplement = false;
        memcpy(id, binary->file->build_id, sizeof(id));
        link = dwelf_elf_gnu_debuglink(binary->file->elf, &(GElf_Word){0});
    } else if (needs_lines && !binary->wishes_supplement &&
               read_supplement_link(binary, &link, id)) {
        /* Only once: libdw remembers that there was none. */
        binary->wishes_supplement = true;
    } else {
        binary->next_wish = MIN(binary->next_wish, now + asking_interval);
        return false;
    }
    buffer_add_value(reply, uint8_t,
                     binary->wishes_supplement ? INSPECT_WISH_SUPPLEMENT : INSPECT_WISH_DEBUG_FILE);
    buffer_add_string(reply, id);
    buffer_add_string(reply, link);
    return true;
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
    if (offered && !binary->wishes_supplement && !binary->debug &&
        belongs_to(offered, binary->file)) {
        binary_add_debug_file(binary, offered);
        return true;
    }
    if (offered && binary->wishes_supplement && !binary->supplement &&
        read_supplement_link(binary, &path, id) && strcmp(id, offered->build_id) == 0 &&
        elf_file_dwarf(offered)) {
        binary->supplement = offered;
        dwarf_setalt(binary_dwarf(binary), elf_file_dwarf(offered));
        return true;
    }
    elf_file_free(offered);
    return false;
}
