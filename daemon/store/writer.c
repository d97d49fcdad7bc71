#include "store/writer.h"

#include "store/reserve.h"

static sqlite3_stmt *prepared(struct writer *writer, const char *sql, struct db_values values)
{
    if (writer->error.code)
        return NULL;
    sqlite3_stmt *statement = map_get_pointer(&writer->statements, (uintptr_t)sql, 0);
    if (statement)
        db_bind(statement, values);
    else if (db_prepare(writer->db, sql, values, &statement, &writer->error) == 0)
        map_put_pointer(&writer->statements, (uintptr_t)sql, 0, statement);
    return statement;
}

int writer_run(struct writer *writer, const char *sql, struct db_values values)
{
    sqlite3_stmt *statement = prepared(writer, sql, values);
    while (statement && db_step(statement, &writer->error) > 0) {
    }
    return writer->error.code ? 0 : sqlite3_changes(writer->db);
}

void writer_count_bytes(struct writer *writer, struct db_values row)
{
    enum { TYPICAL_VALUE = 5 };
    for (size_t i = 0; i < row.count; i++)
        writer->bytes += TYPICAL_VALUE + (row.at[i].type == DB_TEXT ? strlen(row.at[i].text) : 0);
}

void writer_add(struct writer *writer, const char *sql, struct db_values values)
{
    writer_count_bytes(writer, values);
    writer_run(writer, sql, values);
}

void writer_add_loss(struct writer *writer, int64_t recording_id, struct loss_row row)
{
    writer_run(writer,
               "INSERT INTO loss VALUES (?, ?, ?, ?, ?)"
               " ON CONFLICT DO UPDATE SET count = count + excluded.count",
               DB_VALUES(db_integer(recording_id), db_integer(row.time_ns),
                         db_text(loss_reason(row.reason)), db_text(loss_unit(row.reason)),
                         db_integer((int64_t)row.count)));
}

int64_t writer_get(struct writer *writer, const char *sql, struct db_values values)
{
    sqlite3_stmt *statement = prepared(writer, sql, values);
    int64_t value = statement && db_step(statement, &writer->error) > 0
                        ? sqlite3_column_int64(statement, 0)
                        : 0;
    sqlite3_reset(statement);
    return value;
}

void writer_begin(struct writer *writer)
{
    writer->error.code = 0;
    writer_run(writer, "BEGIN IMMEDIATE", DB_NO_VALUES);
}

int writer_commit(struct writer *writer)
{
    uint64_t bytes = writer_get(writer, "PRAGMA page_count", DB_NO_VALUES) *
                     writer_get(writer, "PRAGMA page_size", DB_NO_VALUES);
    if (writer->db_fd && !writer->error.code)
        reserve_pages(writer->db_fd, bytes, &writer->error);
    writer_run(writer, "COMMIT", DB_NO_VALUES);
    if (!writer->error.code)
        return 0;
    map_each(slot, &writer->statements)
        sqlite3_reset(slot->pointer);
    sqlite3_exec(writer->db, "ROLLBACK", NULL, NULL, NULL);
    return writer->error.code;
}

void writer_release(struct writer *writer)
{
    map_each(slot, &writer->statements)
        sqlite3_finalize(slot->pointer);
    map_free(&writer->statements);
}

void writer_add_notice(struct writer *writer, int64_t recording_id, const char *text)
{
    enum { MOST_NOTICES = 128 };
    writer_run(
        writer,
        "UPDATE recording SET notices = json_insert(notices, '$[#]', ?2) WHERE id = ?1"
        " AND json_array_length(notices) < ?3 AND ?2 NOT IN (SELECT value FROM json_each(notices))",
        DB_VALUES(db_integer(recording_id), db_text(text), db_integer(MOST_NOTICES)));
}
