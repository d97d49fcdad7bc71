#include "inspect/child/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/scope.h"
#include "inspect/child/sections.h"

static bool has_debug_info(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info", NULL) ||
           elf_file_section(file, ".zdebug_info", NULL);
}

static void read_layout(struct elf_file *file)
{
    size_t count = 0;
    elf_getphdrnum(file->elf, &count);
    GElf_Phdr segment;
    for (size_t i = 0; i < count && gelf_getphdr(file->elf, (int)i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            vec_add(&file->code, segment);

    const void *id = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    elf_file_format_id(id, size, file->build_id);
    file->has_dwarf = has_debug_info(file);
}

void elf_file_format_id(const void *bytes, ssize_t size, char id[ELF_BUILD_ID_SIZE])
{
    id[0] = '\0';
    for (ssize_t i = 0; i < size && size * 2 < ELF_BUILD_ID_SIZE; i++)
        snprintf(id + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

static struct elf_file *adopt(Elf *elf, int fd, char *image)
{
    struct elf_file *file = NEW(struct elf_file);
    file->fd = fd;
    file->elf = elf;
    vec_add(&file->buffers, image);
    if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &file->header)) {
        elf_file_free(file);
        return NULL;
    }
    read_layout(file);
    return file;
}

struct elf_file *elf_file_open(int fd)
{
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    /* Where mapping fails libelf reads a copy onto the heap, and does not say so. */
    void *trial = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    struct elf_file *file = adopt(elf, fd, NULL);
    if (trial != MAP_FAILED)
        munmap(trial, 1);
    if (file)
        file->is_mapped =
            trial != MAP_FAILED && (uintptr_t)elf_rawfile(elf, NULL) % sysconf(_SC_PAGESIZE) == 0;
    return file;
}

struct elf_file *elf_file_of_memory(char *image, size_t size)
{
    return adopt(elf_memory(image, size), -1, image);
}

void elf_file_free(struct elf_file *file)
{
    if (!file)
        return;
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    scope_close(&file->fd);
    vec_free(&file->code);
    vec_each(buffer, &file->buffers)
        free(*buffer);
    vec_free(&file->buffers);
    free(file);
}

void elf_file_close_fd(struct elf_file *file)
{
    elf_cntl(file->elf, ELF_C_FDREAD);
    scope_close(&file->fd);
}

void elf_file_drop_pages(const struct elf_file *file)
{
    size_t size = 0;
    char *bytes = file && file->is_mapped ? elf_rawfile(file->elf, &size) : NULL;
    if (bytes)
        madvise(bytes, size, MADV_DONTNEED);
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    vec_each(segment, &file->code) {
        if (offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static const GElf_Phdr *segment_at(const struct elf_file *file, uint64_t address)
{
    vec_each(segment, &file->code)
        if (address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const GElf_Phdr *segment = segment_at(file, address);
    if (segment)
        *offset = address - segment->p_vaddr + segment->p_offset;
    return segment != NULL;
}

struct cursor elf_file_code(const struct elf_file *file, uint64_t address)
{
    const GElf_Phdr *segment = segment_at(file, address);
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    struct cursor code = cursor_over(segment ? bytes : NULL, size);
    cursor_take(&code, segment ? address - segment->p_vaddr + segment->p_offset : 0);
    if (segment)
        code.left = MIN(code.left, segment->p_filesz - (address - segment->p_vaddr));
    return code;
}

Elf_Scn *elf_file_any_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *its_name =
            gelf_getshdr(section, header) ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (its_name && strcmp(its_name, name) == 0)
            return section;
    }
    return NULL;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    GElf_Shdr own;
    header = header ?: &own;
    Elf_Scn *section = elf_file_any_section(file, name, header);
    return section && header->sh_type != SHT_NOBITS ? section : NULL;
}

Dwarf *elf_file_dwarf(struct elf_file *file)
{
    if (!file->dwarf_tried) {
        sections_inflate(file);
        file->has_dwarf = has_debug_info(file); /* a section that does not inflate is dropped */
        file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
        elf_file_drop_pages(file); /* the compressed sections are done with */
    }
    file->dwarf_tried = true;
    return file->dwarf;
}
