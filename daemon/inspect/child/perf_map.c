#include "inspect/child/perf_map.h"

#include <sys/stat.h>

#include "base/cursor.h"
#include "base/intern.h"
#include "base/scope.h"
#include "demangle/demangle.h"
#include "inspect/answer.h"

enum {
    USUAL_BLOCK = 256 << 10,
    LONGEST_LINE = 16 << 20,
    MOST_KEPT = 1 << 21, /* entries; those of older blocks are read again when they are needed */
    FINGERPRINT_BYTES = 256,
};

struct addresses {
    const uint64_t *at; /* sorted */
    size_t len;
};

struct choice {
    struct perf_map_entry entry; /* none if its size is 0 */
    uint64_t block_offset;
    bool is_doubtful;
};

struct question {
    struct addresses addresses;
    uint64_t certain, possible;
    struct choice *choices;
};

/* Replaces the text with at most `size` bytes of the file. */
static void read_text(int fd, uint64_t offset, size_t size, struct buffer *text)
{
    buffer_truncate(text, 0);
    ssize_t got = pread(fd, buffer_extend(text, size), size, (off_t)offset);
    buffer_truncate(text, MAX(got, 0));
}

static uint64_t read_hex(struct cursor *line)
{
    cursor_skip_blanks(line);
    cursor_accept(line, "0x");
    return cursor_number(line, 16);
}

/* Of whole lines, the first of which is at `offset` in its block. */
static void parse(struct cursor text, size_t offset, perf_map_entries *entries)
{
    for (const uint8_t *first = text.at; text.left;) {
        struct cursor line = cursor_until(&text, '\n');
        size_t line_end = offset + (line.at - first) + line.left + 1;
        uint64_t start = read_hex(&line), size = read_hex(&line);
        bool is_separated = cursor_accept(&line, " ") || cursor_accept(&line, "\t");
        cursor_skip_blanks(&line);
        line.left -= line.left && line.at[line.left - 1] == '\r';
        if (!line.failed && is_separated && line.left && size)
            vec_add(entries, {start, size, intern_hash((const char *)line.at, line.left),
                              offset + (line.at - first), line.left, line_end});
    }
}

/* A small last block is continued, since a map grows by a few lines at a time. */
static struct perf_map_block *open_block(struct perf_map *map)
{
    struct perf_map_block *last = map->blocks.len ? vec_last(&map->blocks) : NULL;
    if (last && last->size < USUAL_BLOCK / 2 && last->offset + last->size == map->parsed)
        return last;
    while (last && map->kept > MOST_KEPT) {
        perf_map_entries *oldest = &map->blocks.at[map->first_kept++].entries;
        map->kept -= oldest->len;
        vec_free(oldest);
    }
    vec_add(&map->blocks, {.offset = map->parsed, .lowest = UINT64_MAX});
    return vec_last(&map->blocks);
}

static void add_lines(struct perf_map *map, struct cursor text)
{
    struct perf_map_block *block = open_block(map);
    size_t known = block->entries.len;
    parse(text, block->size, &block->entries);
    for (size_t i = known; i < block->entries.len; i++) {
        const struct perf_map_entry *entry = &block->entries.at[i];
        block->lowest = MIN(block->lowest, entry->start);
        block->highest =
            MAX(block->highest, entry->start + MIN(entry->size - 1, UINT64_MAX - entry->start));
    }
    map->kept += block->entries.len - known;
    block->size += text.left;
    map->parsed += text.left;
}

/* No name is that long: it is the hole that is left where a map was emptied under its writer. */
static bool skip_long_line(struct perf_map *map, int fd, struct buffer *text)
{
    off_t data = lseek(fd, (off_t)map->parsed, SEEK_DATA);
    if (data < 0)
        return false;
    read_text(fd, map->parsed = data, USUAL_BLOCK, text);
    const char *end = memchr(text->at, '\n', text->len);
    map->parsed += end ? (size_t)(end + 1 - text->at) : text->len;
    map->is_in_long_line = !end;
    return text->len;
}

/* Returns false at the end of the file, where the last line may be half written. */
static bool read_lines(struct perf_map *map, int fd, struct buffer *text)
{
    for (size_t size = USUAL_BLOCK; size <= LONGEST_LINE; size *= 2) {
        read_text(fd, map->parsed, size, text);
        const char *last = memrchr(text->at, '\n', text->len);
        if (last)
            add_lines(map, cursor_over(text->at, last + 1 - text->at));
        if (last || text->len < size)
            return text->len == size;
    }
    return map->is_in_long_line = true;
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
    struct stat status = {0};
    fstat(fd, &status);
    if (status.st_ino != map->inode || fingerprint(map, fd) != map->fingerprint)
        perf_map_free(map);
    AUTO_BUFFER text = {0};
    while (map->is_in_long_line ? skip_long_line(map, fd, &text) : read_lines(map, fd, &text)) {
    }
    map->fd = fd;
    map->inode = status.st_ino;
    map->fingerprint = fingerprint(map, fd);
}

static size_t first_from(const struct addresses *addresses, uint64_t lowest)
{
    return vec_count_while(addresses, address, *address < lowest);
}

static void consider(const struct question *question, const struct perf_map_entry *entry,
                     uint64_t block_offset, struct choice *choice)
{
    uint64_t line_end = block_offset + entry->line_end;
    /* A line that came later still names code that had no name: some runtimes write at exit. */
    if (!choice->entry.size || line_end <= question->certain)
        *choice = (struct choice){*entry, block_offset, false};
    else if (line_end <= question->possible)
        choice->is_doubtful |= entry->name_hash != choice->entry.name_hash;
}

static void search_entries(const struct question *question, const perf_map_entries *entries,
                           uint64_t block_offset)
{
    const struct addresses *addresses = &question->addresses;
    vec_each(entry, entries)
        for (size_t i = first_from(addresses, entry->start);
             i < addresses->len && addresses->at[i] - entry->start < entry->size; i++)
            consider(question, entry, block_offset, &question->choices[i]);
}

static void search_block(const struct question *question, const struct perf_map_block *block,
                         int fd)
{
    size_t first = first_from(&question->addresses, block->lowest);
    if (first == question->addresses.len || question->addresses.at[first] > block->highest)
        return;
    AUTO_BUFFER text = {0};
    perf_map_entries again = {0};
    if (!block->entries.len) {
        read_text(fd, block->offset, block->size, &text);
        parse(cursor_over(text.at, text.len), 0, &again);
    }
    search_entries(question, block->entries.len ? &block->entries : &again, block->offset);
    vec_free(&again);
}

/* A new string, or NULL. */
static char *read_name(const struct choice *choice, int fd)
{
    if (!choice->entry.size || choice->is_doubtful)
        return NULL;
    AUTO_BUFFER name = {0};
    read_text(fd, choice->block_offset + choice->entry.name, choice->entry.name_size, &name);
    bool is_unchanged = intern_hash(name.at, name.len) == choice->entry.name_hash;
    return is_unchanged ? demangle_name(name.at, NULL) : NULL;
}

void perf_map_answer(const struct perf_map *map, uint64_t certain, uint64_t possible,
                     const uint64_t *addresses, size_t count, struct buffer *reply)
{
    AUTO_FREE struct choice *choices = mem_zeroed(count, sizeof(*choices));
    const struct question question = {{addresses, count}, certain, possible, choices};
    vec_each(block, &map->blocks)
        search_block(&question, block, map->fd);

    buffer_add_string(reply, NULL);
    AUTO_FREE char *name = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!i || choices[i].entry.name_hash != choices[i - 1].entry.name_hash ||
            choices[i].is_doubtful != choices[i - 1].is_doubtful) {
            free(name);
            name = read_name(&choices[i], map->fd);
        }
        answer_address(reply, addresses[i], name ? "[jit]" : NULL, 1);
        answer_function(reply, name, NULL, 0, 0);
    }
}

void perf_map_free(struct perf_map *map)
{
    vec_each(block, &map->blocks)
        vec_free(&block->entries);
    vec_free(&map->blocks);
    *map = (struct perf_map){0};
}
