#include "inspect/child/sections.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "base/buffer.h"
#include "base/scope.h"
#include "base/text.h"

enum { COMPRESS_ZSTD = 2, LARGEST_MINI_DEBUG = 256 << 20, STEP = 256 << 10, BELIEVABLE_RATIO = 32 };

static bool is_unused(const char *name)
{
    static const char *const prefixes[] = {".debug_loc",     ".debug_mac",   ".debug_pub",
                                           ".debug_gnu_pub", ".debug_names", ".debug_aranges"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (text_starts(name, prefixes[i]))
            return true;
    return false;
}

static bool inflate_bytes(unsigned type, struct cursor in, void *out, size_t size)
{
    if (type == COMPRESS_ZSTD)
        return ZSTD_decompress(out, size, in.at, in.left) == size;
    struct libdeflate_decompressor *inflater =
        type == ELFCOMPRESS_ZLIB ? libdeflate_alloc_decompressor() : NULL;
    bool inflated = inflater && libdeflate_zlib_decompress(inflater, in.at, in.left, out, size,
                                                           NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return inflated;
}

/* One call for all the pages is cheaper than a fault for each. Older kernels refuse it. */
static void populate(char *bytes, size_t size)
{
    size_t before = (uintptr_t)bytes % sysconf(_SC_PAGESIZE);
    madvise(bytes - before, before + size, MADV_POPULATE_WRITE);
}

void sections_set_content(Elf_Scn *section, struct cursor content)
{
    Elf_Data *views[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};
    for (size_t i = 0; i < LENGTH(views); i++) {
        if (!views[i])
            continue;
        views[i]->d_buf = (void *)content.at;
        views[i]->d_size = content.left;
        views[i]->d_type = ELF_T_BYTE;
    }
}

static bool inflate_section(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
    GElf_Chdr compression;
    Elf_Data *raw = elf_getdata(section, NULL) ? elf_rawdata(section, NULL) : NULL;
    if (!raw || !gelf_getchdr(section, &compression))
        return false;
    struct cursor in = cursor_over(raw->d_buf, raw->d_size);
    cursor_take(&in, gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
    /* The size is the file's claim, so failing to get it must not be fatal. */
    AUTO_FREE void *bytes = malloc(compression.ch_size ?: 1);
    if (bytes && compression.ch_size / BELIEVABLE_RATIO < in.left)
        populate(bytes, compression.ch_size);
    if (!bytes || in.failed || !inflate_bytes(compression.ch_type, in, bytes, compression.ch_size))
        return false;
    sections_set_content(section, cursor_over(bytes, compression.ch_size));
    header->sh_size = compression.ch_size;
    vec_add(&file->buffers, TAKE(bytes));
    return true;
}

void sections_inflate(struct elf_file *file)
{
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
        if (!name || !text_starts(name, ".debug_") || !(header.sh_flags & SHF_COMPRESSED))
            continue;
        if (is_unused(name) || !inflate_section(file, section, &header))
            header.sh_type = SHT_NOBITS;
        header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
        gelf_update_shdr(section, &header);
    }
}

struct cursor sections_next_content(const struct elf_file *file, const char *name,
                                    Elf_Scn **section)
{
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    while ((*section = elf_nextscn(file->elf, *section))) {
        GElf_Shdr header;
        const char *its_name = gelf_getshdr(*section, &header) && header.sh_type != SHT_NOBITS
                                   ? elf_strptr(file->elf, names, header.sh_name)
                                   : NULL;
        bool is_gnu_zlib = its_name && text_starts(its_name, ".z");
        if (!its_name || !*its_name || strcmp(its_name + 1 + is_gnu_zlib, name + 1) != 0)
            continue;
        if (is_gnu_zlib) /* it refuses one that is inflated already */
            elf_compress_gnu(*section, 0, 0);
        Elf_Data *data = elf_getdata(*section, NULL);
        if (data && data->d_buf)
            return cursor_over(data->d_buf, data->d_size);
    }
    return cursor_over(NULL, 0);
}

struct cursor sections_content(const struct elf_file *file, const char *name)
{
    return sections_next_content(file, name, &(Elf_Scn *){NULL});
}

struct elf_file *sections_open_mini_debug(const struct elf_file *file)
{
    Elf_Data *data = elf_getdata(elf_file_section(file, ".gnu_debugdata", NULL), NULL);
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!data || lzma_stream_decoder(&stream, LARGEST_MINI_DEBUG, 0) != LZMA_OK)
        return NULL;
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    AUTO_BUFFER image = {0};
    lzma_ret result = LZMA_OK;
    while (result == LZMA_OK && image.len < LARGEST_MINI_DEBUG) {
        stream.next_out = buffer_extend(&image, STEP);
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        buffer_truncate(&image, stream.total_out);
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? elf_file_of_memory(TAKE(image.at), image.len) : NULL;
}

uint32_t sections_file_crc(const struct elf_file *file)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    return libdeflate_crc32(0, bytes, size);
}
