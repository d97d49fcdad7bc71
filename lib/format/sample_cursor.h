/* Reads the table `sample`, for one channel and a span of time, in the order of time. */
#pragma once

#include "db/db.h"

struct stored_sample {
    int64_t time_ns, stack_id, task_id;
    uint64_t weight; /* of each */
    int cpu;
    uint32_t count; /* 1, unless someone has joined like samples */
};

/* A weight that equals the channel's period is stored as NULL. `period` is 0 if it varies. */
#define SAMPLE_ROW_VALUES(channel_id, period, sample)                                         \
    DB_VALUES(db_integer(channel_id), db_integer((sample).time_ns), db_integer((sample).cpu), \
              db_integer((sample).task_id), db_integer((sample).stack_id),                    \
              db_optional((int64_t)(sample).weight, (period) ? (int64_t)(period) : -1))
enum { SAMPLE_TIME_COLUMN = 1 };

/* Each has the fields of those before it, and the rest are 0. Every column costs time. */
enum sample_fields { SAMPLE_STACK_AND_WEIGHT, SAMPLE_TASK, SAMPLE_CPU, SAMPLE_TIME };

struct sample_span {
    int64_t channel_id;
    uint64_t period;
    int64_t since_ns, until_ns; /* the first is within it, and the second is not */
};

/* The caller sets the first three fields, and zeroes the rest. It serves any number of spans. */
struct sample_cursor {
    sqlite3 *db;
    enum sample_fields fields;
    struct error *error;

    sqlite3_stmt *scan, *steps;
    uint64_t period;
};

void sample_cursor_release(struct sample_cursor *cursor);
#define AUTO_SAMPLE_CURSOR CLEANUP(sample_cursor_release) struct sample_cursor

/* A failure of the visitor ends the scan. This takes half the time of the two calls below. */
typedef int stored_sample_visitor(void *context, const struct stored_sample *sample);
int sample_cursor_each(struct sample_cursor *cursor, struct sample_span span,
                       stored_sample_visitor *visit, void *context);

/* For a caller who reads several spans side by side. The second returns 1, or 0 at the end. */
int sample_cursor_seek(struct sample_cursor *cursor, struct sample_span span);
int sample_cursor_next(struct sample_cursor *cursor, struct stored_sample *sample);
