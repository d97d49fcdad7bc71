#include "inspect/child/perf_map.h"

#include <sys/stat.h>

#include "base/intern.h"
#include "base/scope.h"
#include "inspect/child/answer.h"
#include "inspect/protocol.h"

enum { LARGEST_FILE = 1 << 30, MAX_ENTRIES = 1 << 22, CHUNK = 1 << 20, FINGERPRINT_BYTES = 256 };

static uint64_t read_hex(struct cursor *line)
{
    cursor_skip_blanks(line);
    cursor_accept(line, "0x");
    return cursor_number(line, 16);
}

void perf_map_parse(struct perf_map *map, struct cursor text)
{
    /* The last line may be half written. */
    while (text.left && memchr(text.at, '\n', text.left)) {
        struct cursor line = cursor_until(&text, '\n');
        map->parsed += line.left + 1;
        uint64_t start = read_hex(&line), size = read_hex(&line);
        bool is_separated = cursor_accept(&line, " ") || cursor_accept(&line, "\t");
        cursor_skip_blanks(&line);
        line.left -= line.left && line.at[line.left - 1] == '\r';
        if (line.failed || !is_separated || !line.left || !size || map->entries.len == MAX_ENTRIES)
            continue;
        vec_add(&map->entries, {start, size, map->parsed, map->names.len});
        buffer_add(&map->names, line.at, MIN(line.left, INSPECT_MAX_NAME));
        buffer_add_value(&map->names, char, 0);
    }
}

/* Of the last bytes that were parsed. */
static uint64_t fingerprint(const struct perf_map *map, int fd)
{
    char bytes[FINGERPRINT_BYTES];
    size_t size = MIN(map->parsed, sizeof(bytes));
    ssize_t got = pread(fd, bytes, size, (off_t)(map->parsed - size));
    return intern_hash(bytes, MAX(got, 0));
}

void perf_map_update(struct perf_map *map, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return;
    if (status.st_ino != map->inode || fingerprint(map, fd) != map->fingerprint)
        perf_map_free(map);
    AUTO_FREE char *chunk = mem_alloc(CHUNK);
    for (uint64_t before = UINT64_MAX; map->parsed != before && map->parsed < LARGEST_FILE;) {
        ssize_t got = pread(fd, chunk, CHUNK, (off_t)(before = map->parsed));
        perf_map_parse(map, cursor_over(chunk, MAX(got, 0)));
    }
    map->inode = status.st_ino;
    map->fingerprint = fingerprint(map, fd);
}

struct choice {
    const struct perf_map_entry *entry;
    bool is_doubtful;
};

static void consider(const struct perf_map *map, const struct perf_map_entry *entry,
                     uint64_t certain, uint64_t possible, struct choice *choice)
{
    /* A line that came later still names code that had no name: some runtimes write at exit. */
    if (!choice->entry || entry->line_end <= certain)
        *choice = (struct choice){entry, false};
    else if (entry->line_end <= possible)
        choice->is_doubtful |=
            strcmp(map->names.at + entry->name, map->names.at + choice->entry->name) != 0;
}

void perf_map_answer(const struct perf_map *map, uint64_t certain, uint64_t possible,
                     const uint64_t *addresses, size_t count, struct buffer *reply)
{
    AUTO_FREE struct choice *choices = mem_zeroed(count, sizeof(*choices));
    const struct {
        const uint64_t *at;
        size_t len;
    } sorted = {addresses, count};
    vec_each(entry, &map->entries)
        for (size_t i = vec_count_while(&sorted, address, *address < entry->start);
             i < count && addresses[i] - entry->start < entry->size; i++)
            consider(map, entry, certain, possible, &choices[i]);

    buffer_add_string(reply, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct perf_map_entry *entry = choices[i].is_doubtful ? NULL : choices[i].entry;
        answer_address(reply, addresses[i], entry ? "[jit]" : NULL, 1);
        answer_function(reply, entry ? map->names.at + entry->name : NULL, NULL, 0);
    }
}

void perf_map_free(struct perf_map *map)
{
    vec_free(&map->entries);
    buffer_free(&map->names);
    *map = (struct perf_map){0};
}
