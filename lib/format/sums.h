/* What the writer and the readers of the tables in history.sql agree on. */
#pragma once

#include "base/clock.h"
#include "db/db.h"

enum { SUM_LEVELS = 3 };

/* The frame that stands for rare callees of the one above it, and the name of rare threads. */
#define SUM_FOLDED "[folded]"

/* SQL for how far back a recording's sums reach; NULL if it has none. */
#define SUM_REACH(recording_id)                                               \
    "(SELECT min(since_ns) FROM sum_level WHERE recording_id = " recording_id \
    " AND until_ns > since_ns)"
/* SQL that tells one build of the module `m` from another. */
#define SUM_BUILD "coalesce(m.build_id, printf('%d bytes of %d', m.size, m.mtime_ns / 1000000000))"
/* SQL that joins each process `p` to the module `m` of its program. */
#define SUM_PROGRAMS                                         \
    " process p CROSS JOIN mapping g ON g.process_id = p.id" \
    " CROSS JOIN module m ON m.id = g.module_id AND m.path = p.exe"

struct sum_step {
    int64_t id, since_ns, until_ns, dictionary_id, nodes, rows, samples;
    int level;
    bool is_burst;
};

#define SUM_STEP_COLUMNS \
    "id, since_ns, until_ns, dictionary_id, nodes, rows, samples, level, is_burst"

static inline struct sum_step sum_step_of_row(sqlite3_stmt *row)
{
    return (struct sum_step){
        sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
        sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5),
        sqlite3_column_int64(row, 6), sqlite3_column_int(row, 7),   sqlite3_column_int(row, 8)};
}

/* Steps end at its multiples, counted from 1970 in UTC. */
static inline int64_t sum_length(int level)
{
    return level == 0 ? 5 * MINUTE : level == 1 ? HOUR : DAY;
}

static inline int64_t sum_step_length(const struct sum_step *step)
{
    return step->is_burst ? SECOND : sum_length(step->level);
}
