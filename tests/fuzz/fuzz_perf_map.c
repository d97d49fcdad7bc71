/* A JIT's map file, read as it grows, and the answers that it gives. */
#include <sys/mman.h>

#include "base/file.h"
#include "fuzz/support.h"
#include "inspect/child/perf_map.h"
#include "inspect/protocol.h"

enum { ADDRESSES = 6 };

#define AUTO_PERF_MAP CLEANUP(perf_map_free) struct perf_map

/* Returns whether it describes code. */
static bool add_line(struct cursor *in, struct buffer *text)
{
    const char *prefix = choose(in, 2) ? "0x" : "";
    unsigned long long start = choose_number(in, 32), size = choose_number(in, 16);
    buffer_printf(text, "%s%llx %s%llx f%u", prefix, start, prefix, size, choose(in, 3));
    if (cursor_u8(in) == UINT8_MAX)
        memset(buffer_extend(text, INSPECT_MAX_NAME), 'n', INSPECT_MAX_NAME);
    buffer_add_text(text, choose(in, 2) ? "\r\n" : "\n");
    return size != 0;
}

static const char *name_of(const struct perf_map *map, size_t index)
{
    require(map->entries.at[index].name < map->names.len);
    return map->names.at + map->entries.at[index].name;
}

static void check_growing_file(struct cursor *in, struct cursor text, const struct perf_map *whole)
{
    AUTO_CLOSE int fd = memfd_create("map", MFD_CLOEXEC);
    AUTO_PERF_MAP map = {0};
    size_t first = text.left ? cursor_u16(in) % text.left : 0;
    require(file_write_all(fd, text.at, first) == 0);
    perf_map_update(&map, fd);
    require(file_write_all(fd, text.at + first, text.left - first) == 0);
    perf_map_update(&map, fd);

    require(map.parsed == whole->parsed && map.entries.len == whole->entries.len);
    for (size_t i = 0; i < map.entries.len; i++) {
        require(memcmp(&map.entries.at[i], &whole->entries.at[i], sizeof(*map.entries.at)) == 0);
        require(strcmp(name_of(&map, i), name_of(whole, i)) == 0);
    }
}

/* The last line about the address among the first `written` bytes, or else the first after. */
static const char *name_at(const struct perf_map *map, uint64_t address, uint64_t written)
{
    const char *name = NULL;
    for (size_t i = 0; i < map->entries.len; i++) {
        const struct perf_map_entry *entry = &map->entries.at[i];
        bool covers = address >= entry->start && address - entry->start < entry->size;
        if (covers && (!name || entry->line_end <= written))
            name = name_of(map, i);
    }
    return name ?: "";
}

/* A name is given only if it is the same for every length that the file may have had. */
static const char *expected_name(const struct perf_map *map, uint64_t address, uint64_t certain,
                                 uint64_t possible)
{
    const char *name = name_at(map, address, certain);
    vec_each(entry, &map->entries)
        if (entry->line_end > certain && entry->line_end <= possible &&
            strcmp(name_at(map, address, entry->line_end), name) != 0)
            return "";
    return name;
}

static void check_answers(struct cursor *in, const struct perf_map *map)
{
    uint64_t certain = cursor_u8(in), possible = certain + cursor_u8(in), addresses[ADDRESSES];
    for (size_t i = 0; i < ADDRESSES - 1; i++)
        addresses[i] = (i ? addresses[i - 1] : 0) + choose(in, 12);
    addresses[ADDRESSES - 1] = UINT64_MAX - choose(in, 4);
    AUTO_BUFFER bytes = {0};
    perf_map_answer(map, certain, possible, addresses, ADDRESSES, &bytes);

    struct cursor reply = cursor_over(bytes.at, bytes.len);
    cursor_string(&reply); /* build ID */
    for (size_t i = 0; i < ADDRESSES; i++) {
        require(cursor_u64(&reply) == addresses[i]);
        cursor_string(&reply); /* owner */
        require(cursor_u8(&reply) == 1);
        const char *name = cursor_string(&reply);
        require(strlen(name) <= INSPECT_MAX_NAME);
        require(strcmp(name, expected_name(map, addresses[i], certain, possible)) == 0);
        cursor_string(&reply); /* source */
        cursor_u32(&reply);
    }
    require(!reply.failed && !reply.left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    AUTO_PERF_MAP raw = {0};
    perf_map_parse(&raw, in);
    require(raw.parsed <= size && (!raw.parsed || data[raw.parsed - 1] == '\n'));

    AUTO_BUFFER text = {0};
    size_t entries = 0;
    for (unsigned lines = choose(&in, 12); lines; lines--)
        entries += add_line(&in, &text);
    bool damaged = damage(&in, &text);
    AUTO_FREE void *bytes = exact_copy(&text);
    AUTO_PERF_MAP map = {0};
    perf_map_parse(&map, cursor_over(bytes, text.len));
    require(damaged || (map.entries.len == entries && map.parsed == text.len));
    check_growing_file(&in, cursor_over(bytes, text.len), &map);
    check_answers(&in, &map);
    return 0;
}
