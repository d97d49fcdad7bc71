/*
 * The rows have no positions. An index tells how many rows have begun by each position: for the
 * first few as numbers of 7 bits, and for the rest as a bit for each that begins there. No header
 * has its form, which has not changed since Ruby 2.6.
 */
#include "runtime/ruby/lines.h"

#include "base/cursor.h"
#include "base/scope.h"

enum { FIRST_POSITIONS = 54, COUNTS_IN_WORD = 9, BITS_IN_PART = 512, LONGEST_SEQUENCE = 1 << 22 };

struct line_index {
    uint64_t first_counts[FIRST_POSITIONS / COUNTS_IN_WORD];
    struct {
        uint64_t counts_before[2];
        uint64_t begins[BITS_IN_PART / 64];
    } parts[];
};

static size_t index_size(uint32_t length)
{
    if (length <= FIRST_POSITIONS)
        return howmany(length, COUNTS_IN_WORD) * sizeof(uint64_t);
    return offsetof(struct line_index, parts[howmany(length - FIRST_POSITIONS, BITS_IN_PART)]);
}

static uint32_t count_begun(const struct line_index *index, uint32_t position, uint32_t before)
{
    if (position < FIRST_POSITIONS)
        return index->first_counts[position / COUNTS_IN_WORD] >> position % COUNTS_IN_WORD * 7 &
               127;
    uint32_t bit = position - FIRST_POSITIONS;
    return before +
           (index->parts[bit / BITS_IN_PART].begins[bit % BITS_IN_PART / 64] >> bit % 64 & 1);
}

static int32_t line_of(const struct ruby_layout *layout, const struct buffer *rows, uint32_t number)
{
    struct cursor in = cursor_over(rows->at, rows->len);
    cursor_take(&in, (uint64_t)(number - 1) * layout->line_size + layout->line_number);
    return (int32_t)cursor_u32(&in);
}

bool ruby_lines_read(const struct memory *memory, const struct ruby_layout *layout,
                     const struct block *body, struct app_code *code)
{
    uint32_t length = block_u32(body, layout->body_length);
    uint32_t count = block_u32(body, layout->body_line_count);
    AUTO_BUFFER rows = {0};
    if (length > LONGEST_SEQUENCE || count > length || layout->line_size > BLOCK_SIZE ||
        !memory_append(memory, &rows, (uint64_t)count * layout->line_size,
                       block_u64(body, layout->body_lines)))
        return false;
    app_code_add_line(code, 0, line_of(layout, &rows, 1));
    if (count <= 1)
        return true;
    AUTO_FREE struct line_index *index = mem_zeroed(1, MAX(index_size(length), sizeof(*index)));
    if (!memory_read(memory, index, index_size(length), block_u64(body, layout->body_line_index)))
        return false;
    for (uint32_t position = 0, begun = 0; position < length; position++) {
        begun = count_begun(index, position, begun);
        if (!app_code_add_line(code, position, line_of(layout, &rows, begun)))
            break;
    }
    return true;
}
