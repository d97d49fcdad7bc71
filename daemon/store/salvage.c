#include "store/salvage.h"

#include "base/clock.h"

#define COLUMNS                                                                        \
    "id, name, kind, target, owner_uid, started_ns, call_graph, stack_bytes, labels, " \
    "interval_ns, request"
enum { WIDTH = 11 };

void salvaged_recordings_release(struct salvaged_recordings *salvaged)
{
    vec_each(value, &salvaged->values)
        sqlite3_value_free(*value);
    vec_free(&salvaged->values);
}

void salvaged_recordings_save(struct salvaged_recordings *salvaged, sqlite3 *db)
{
    struct error ignored;
    int64_t last_id = 0;
    db_get_integer(db, "SELECT seq FROM sqlite_sequence WHERE name = 'recording'", DB_NO_VALUES,
                   &last_id, &ignored);
    salvaged->last_id = MAX(salvaged->last_id, last_id);
    AUTO_STATEMENT *row = NULL;
    if (db_prepare(db,
                   "SELECT " COLUMNS
                   " FROM recording WHERE request IS NOT NULL AND state IN ('running', 'paused')",
                   DB_NO_VALUES, &row, &ignored) < 0)
        return;
    int found = db_step(row, &ignored);
    if (found >= 0)
        salvaged_recordings_release(salvaged);
    for (; found > 0; found = db_step(row, &ignored))
        for (int i = 0; i < WIDTH; i++)
            vec_add(&salvaged->values, sqlite3_value_dup(sqlite3_column_value(row, i)));
}

int salvaged_recordings_restore(const struct salvaged_recordings *salvaged, sqlite3 *db,
                                struct error *error)
{
    AUTO_STATEMENT *count = NULL, *row = NULL;
    TRY(db_prepare(db, "INSERT INTO sqlite_sequence VALUES ('recording', ?)",
                   DB_VALUES(db_integer(salvaged->last_id)), &count, error));
    TRY(db_step(count, error));
    /* A row that is itself damaged is left out. */
    TRY(db_prepare(db,
                   "INSERT OR IGNORE INTO recording (updated_ns, expired_ns, state, " COLUMNS ")"
                   " VALUES (?1, ?1, 'paused', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   DB_NO_VALUES, &row, error));
    for (size_t at = 0; at < salvaged->values.len; at += WIDTH) {
        db_bind(row, DB_VALUES(db_integer(clock_unix())));
        for (int i = 0; i < WIDTH; i++)
            if (salvaged->values.at[at + i])
                sqlite3_bind_value(row, i + 2, salvaged->values.at[at + i]);
        TRY(db_step(row, error));
    }
    return 0;
}
