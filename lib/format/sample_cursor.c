#include "format/sample_cursor.h"

#include "base/mem.h"
#include "db/scan.h"

enum { STACK_ID, WEIGHT, TASK_ID, CPU, TIME_NS, COLUMNS };
static const char *const columns_of[] = {
    [SAMPLE_STACK_AND_WEIGHT] = "stack_id, weight",
    [SAMPLE_TASK] = "stack_id, weight, task_id",
    [SAMPLE_CPU] = "stack_id, weight, task_id, cpu",
    [SAMPLE_TIME] = "stack_id, weight, task_id, cpu, time_ns",
};
#define FROM_SPAN " FROM sample WHERE channel_id = ? AND time_ns >= ? AND time_ns < ?"
#define SPAN_VALUES(span)                                                 \
    DB_VALUES(db_integer((span).channel_id), db_integer((span).since_ns), \
              db_integer((span).until_ns))

struct visit {
    const struct sample_cursor *cursor;
    stored_sample_visitor *visitor;
    void *context;
};

static inline struct stored_sample read_row(const struct sample_cursor *cursor,
                                            sqlite3_value **columns)
{
    return (struct stored_sample){
        .time_ns = cursor->fields >= SAMPLE_TIME ? sqlite3_value_int64(columns[TIME_NS]) : 0,
        .stack_id = sqlite3_value_int64(columns[STACK_ID]),
        .task_id = cursor->fields >= SAMPLE_TASK ? sqlite3_value_int64(columns[TASK_ID]) : 0,
        .weight = sqlite3_value_type(columns[WEIGHT]) == SQLITE_NULL
                      ? cursor->period
                      : (uint64_t)sqlite3_value_int64(columns[WEIGHT]),
        .cpu = cursor->fields >= SAMPLE_CPU ? sqlite3_value_int(columns[CPU]) : 0,
        .count = 1};
}

static int visit_row(void *context, sqlite3_value **columns)
{
    const struct visit *visit = context;
    struct stored_sample sample = read_row(visit->cursor, columns);
    return visit->visitor(visit->context, &sample);
}

int sample_cursor_each(struct sample_cursor *cursor, struct sample_span span,
                       stored_sample_visitor *visit, void *context)
{
    if (span.since_ns == span.until_ns)
        return 0;
    if (!cursor->scan) {
        AUTO_FREE char *sql =
            mem_printf("SELECT each_row(%s)" FROM_SPAN, columns_of[cursor->fields]);
        TRY(scan_prepare(cursor->db, sql, &cursor->scan, cursor->error));
    }
    cursor->period = span.period;
    return scan_run(cursor->scan, SPAN_VALUES(span), visit_row,
                    &(struct visit){cursor, visit, context}, cursor->error);
}

int sample_cursor_seek(struct sample_cursor *cursor, struct sample_span span)
{
    if (!cursor->steps) {
        AUTO_FREE char *sql =
            mem_printf("SELECT %s" FROM_SPAN " ORDER BY time_ns", columns_of[cursor->fields]);
        TRY(db_prepare(cursor->db, sql, DB_NO_VALUES, &cursor->steps, cursor->error));
    }
    cursor->period = span.period;
    db_bind(cursor->steps, SPAN_VALUES(span));
    return 0;
}

int sample_cursor_next(struct sample_cursor *cursor, struct stored_sample *sample)
{
    int found = db_step(cursor->steps, cursor->error);
    if (found <= 0)
        return found;
    /* These values lack the connection's lock, which is harmless: it is this thread's alone. */
    sqlite3_value *columns[COLUMNS] = {0};
    for (int i = sqlite3_column_count(cursor->steps); i--;)
        columns[i] = sqlite3_column_value(cursor->steps, i);
    *sample = read_row(cursor, columns);
    return 1;
}

void sample_cursor_release(struct sample_cursor *cursor)
{
    sqlite3_finalize(TAKE(cursor->scan));
    sqlite3_finalize(TAKE(cursor->steps));
}
