/*
 * Finds the segment that an id belongs to. A segment's stacks, frames and symbols share a range of
 * ids, so their readers keep what they have read in arrays, for the few segments that are in use.
 */
#pragma once

#include "base/mem.h"
#include "db/scan.h"

enum segment_table { SEGMENT_STACKS, SEGMENT_FRAMES, SEGMENT_SYMBOLS, SEGMENT_TABLES };
enum segment_user { SEGMENT_FOR_STACKS, SEGMENT_FOR_NAMES, SEGMENT_USERS };

struct read_segment {
    int64_t first_id, last_id;
    uint64_t last_use;
    uint8_t *blocks;            /* a bit for each table that has been read there; NULL if closed */
    void *state[SEGMENT_USERS]; /* each user makes its own when it needs it */
};

/* The caller sets the first two fields and zeroes the rest. Each user sets its `free_state`. */
struct segment_reader {
    sqlite3 *db;
    struct error *error;
    void (*free_state[SEGMENT_USERS])(void *state);

    VEC(struct read_segment) segments;
    struct read_segment *latest;
    size_t open;
    uint64_t uses;
    sqlite3_stmt *scans[SEGMENT_TABLES];
};

int segment_reader_list(struct segment_reader *reader, int64_t recording_id);
/* Chooses the columns that visitors get after the id. */
int segment_reader_select(struct segment_reader *reader, enum segment_table table,
                          const char *columns);
void segment_reader_release(struct segment_reader *reader);

struct read_segment *segment_reader_open(struct segment_reader *reader, int64_t id);

/* NULL if no segment of the recording has the id. */
static inline struct read_segment *segment_reader_find(struct segment_reader *reader, int64_t id)
{
    struct read_segment *latest = reader->latest;
    return latest && id >= latest->first_id && id <= latest->last_id
               ? latest
               : segment_reader_open(reader, id);
}

/* Frees the state of the segments that were used the longest ago. Nobody may hold any meanwhile. */
void segment_reader_close_old(struct segment_reader *reader);

/* Visits the rows around `id`, unless it has before. */
int segment_reader_load(struct segment_reader *reader, struct read_segment *segment,
                        enum segment_table table, int64_t id, scan_visitor *visit, void *context);
/* The error for a row that is missing or makes no sense. */
int segment_reader_damaged(const struct segment_reader *reader, const char *table, int64_t id);

static inline size_t segment_size(const struct read_segment *segment)
{
    return segment->last_id - segment->first_id + 1;
}

/* The place of a row in the arrays, or -1: in a file from elsewhere, a table can be anything. */
static inline int64_t segment_index(const struct read_segment *segment, sqlite3_value *id_column)
{
    int64_t id = sqlite3_value_int64(id_column);
    return id >= segment->first_id && id <= segment->last_id ? id - segment->first_id : -1;
}
