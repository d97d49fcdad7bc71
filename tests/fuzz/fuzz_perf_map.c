/* A JIT's map file, read as it grows, and the answers that it gives. */
#include <sys/mman.h>

#include "base/file.h"
#include "base/name.h"
#include "fuzz/support.h"
#include "inspect/child/perf_map.h"
#include "inspect/protocol.h"

enum { ADDRESSES = 6 };

#define AUTO_PERF_MAP CLEANUP(perf_map_free) struct perf_map

struct line {
    uint64_t start, size, end;
    char *name;
};

typedef VEC(struct line) line_list;

static void add_line(struct cursor *in, struct buffer *text, line_list *lines)
{
    const char *prefix = choose(in, 2) ? "0x" : "";
    unsigned long long start = choose_number(in, 32), size = choose_number(in, 16);
    int digits = cursor_u8(in) == UINT8_MAX ? INSPECT_MAX_NAME : 1;
    AUTO_FREE char *name = mem_printf("f%0*u", digits, choose(in, 3));
    buffer_printf(text, "%s%llx %s%llx %s%s", prefix, start, prefix, size, name,
                  choose(in, 2) ? "\r\n" : "\n");
    vec_add(lines, {start, size, text->len, name_bound(name)});
}

/* Writes it in two parts, and catches up after each. */
static void grow_file(struct cursor *in, const struct buffer *text, int fd, struct perf_map *map)
{
    size_t first = text->len ? cursor_u16(in) % text->len : 0;
    require(file_write_all(fd, buffer_text(text), first) == 0);
    perf_map_update(map, fd);
    require(file_write_all(fd, buffer_text(text) + first, text->len - first) == 0);
    perf_map_update(map, fd);
}

/* The last line about the address among the first `written` bytes, or else the first after. */
static const char *name_at(const line_list *lines, uint64_t address, uint64_t written)
{
    const char *name = NULL;
    vec_each(line, lines) {
        bool covers = address >= line->start && address - line->start < line->size;
        if (covers && (!name || line->end <= written))
            name = line->name;
    }
    return name ?: "";
}

/* A name is given only if it is the same for every length that the file may have had. */
static const char *expected_name(const line_list *lines, uint64_t address, uint64_t certain,
                                 uint64_t possible)
{
    const char *name = name_at(lines, address, certain);
    vec_each(line, lines)
        if (line->end > certain && line->end <= possible &&
            strcmp(name_at(lines, address, line->end), name) != 0)
            return "";
    return name;
}

/* `lines` is NULL if the file was damaged. */
static void check_answers(struct cursor *in, const struct perf_map *map, const line_list *lines)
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
        const char *name = read_answer(&reply, addresses[i]);
        require(strlen(name) <= INSPECT_MAX_NAME);
        require(!lines || strcmp(name, expected_name(lines, addresses[i], certain, possible)) == 0);
    }
    require(!reply.failed && !reply.left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    AUTO_BUFFER text = {0};
    line_list lines = {0};
    for (unsigned count = choose(&in, 12); count; count--)
        add_line(&in, &text, &lines);
    bool damaged = damage(&in, &text);
    AUTO_CLOSE int fd = memfd_create("map", MFD_CLOEXEC);
    AUTO_PERF_MAP map = {0};
    grow_file(&in, &text, fd, &map);
    require(damaged || map.parsed == text.len);
    /* As happens to the oldest blocks of a very long map. */
    if (choose(&in, 2) && map.blocks.len)
        vec_free(&map.blocks.at->entries);
    check_answers(&in, &map, damaged ? NULL : &lines);
    vec_each(line, &lines)
        free(line->name);
    vec_free(&lines);
    return 0;
}
