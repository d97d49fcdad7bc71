#include "format/segment_reader.h"

#include <inttypes.h>

enum {
    LARGEST_SEGMENT = 1 << 21,
    OPEN_SEGMENTS = 3,
    /* Rows are read this many at a time: ids are given out in the order of first use. */
    BLOCK = 32,
};
_Static_assert(SEGMENT_TABLES <= 8, "each table needs a bit of a block's byte");

int segment_reader_damaged(const struct segment_reader *reader, const char *table, int64_t id)
{
    return fail(reader->error, DB_DAMAGED,
                "the database is damaged at %s %" PRId64 CURE
                "'PRAGMA integrity_check' may tell more",
                table, id);
}

int segment_reader_list(struct segment_reader *reader, int64_t recording_id)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(reader->db,
                   "SELECT first_id, last_id FROM segment WHERE recording_id = ? ORDER BY first_id",
                   DB_VALUES(db_integer(recording_id)), &row, reader->error));
    int found;
    while ((found = db_step(row, reader->error)) > 0) {
        int64_t first = sqlite3_column_int64(row, 0), last = sqlite3_column_int64(row, 1);
        if (first < 1 || last < first || last - first >= LARGEST_SEGMENT || last > INT64_MAX / 2)
            return segment_reader_damaged(reader, "segment", first);
        vec_add(&reader->segments, {first, last});
    }
    return found;
}

int segment_reader_select(struct segment_reader *reader, enum segment_table table,
                          const char *columns)
{
    static const char *const names[] = {"stack", "frame", "symbol"};
    AUTO_FREE char *sql = mem_printf("SELECT each_row(id, %s) FROM %s WHERE id BETWEEN ? AND ?",
                                     columns, names[table]);
    return scan_prepare(reader->db, sql, &reader->scans[table], reader->error);
}

struct read_segment *segment_reader_open(struct segment_reader *reader, int64_t id)
{
    size_t before = vec_count_while(&reader->segments, each, each->first_id <= id);
    if (!before || id > reader->segments.at[before - 1].last_id)
        return NULL;
    struct read_segment *segment = reader->latest = &reader->segments.at[before - 1];
    segment->last_use = ++reader->uses;
    if (!segment->blocks) {
        segment->blocks = mem_zeroed(segment_size(segment) / BLOCK + 1, 1);
        reader->open++;
    }
    return segment;
}

static void close_segment(const struct segment_reader *reader, struct read_segment *segment)
{
    free(TAKE(segment->blocks));
    for (int user = 0; user < SEGMENT_USERS; user++)
        if (segment->state[user])
            reader->free_state[user](TAKE(segment->state[user]));
}

/* Samples come in the order of time, and so do segments: an old one is not needed again. */
void segment_reader_close_old(struct segment_reader *reader)
{
    for (; reader->open > OPEN_SEGMENTS; reader->open--) {
        struct read_segment *oldest = reader->latest;
        vec_each(segment, &reader->segments)
            if (segment->blocks && segment->last_use < oldest->last_use)
                oldest = segment;
        close_segment(reader, oldest);
    }
}

int segment_reader_load(struct segment_reader *reader, struct read_segment *segment,
                        enum segment_table table, int64_t id, scan_visitor *visit, void *context)
{
    int64_t number = (id - segment->first_id) / BLOCK, first = segment->first_id + number * BLOCK;
    if (segment->blocks[number] & 1 << table)
        return 0;
    segment->blocks[number] |= 1 << table;
    return scan_run(
        reader->scans[table],
        DB_VALUES(db_integer(first), db_integer(MIN(first + BLOCK - 1, segment->last_id))), visit,
        context, reader->error);
}

void segment_reader_release(struct segment_reader *reader)
{
    for (int table = 0; table < SEGMENT_TABLES; table++)
        sqlite3_finalize(reader->scans[table]);
    vec_each(segment, &reader->segments)
        close_segment(reader, segment);
    vec_free(&reader->segments);
}
