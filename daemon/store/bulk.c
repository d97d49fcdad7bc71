#include "store/bulk.h"

#include "base/path.h"
#include "base/text.h"

enum { ROWS_AT_ONCE = 16 };

/*
 * REPLACE comes last, since in a table with an index SQLite then keeps a copy of each page that it
 * touches, in case it has to undo that one statement.
 */
enum way { INSERT_MANY, INSERT_ONE, REPLACE_ONE };

static sqlite3_stmt *statement_for(const struct bulk *bulk, enum way way, size_t columns)
{
    static const char *const verbs[] = {"INSERT OR FAIL", "INSERT OR FAIL", "REPLACE"};
    struct writer *writer = bulk->writer;
    sqlite3_stmt *statement = map_get_pointer(&writer->statements, (uintptr_t)bulk->table, way + 1);
    if (statement)
        return statement;
    AUTO_BUFFER sql = {0};
    buffer_printf(&sql, "%s INTO %s VALUES (?", verbs[way], bulk->table);
    for (size_t i = 1; i < columns * (way == INSERT_MANY ? ROWS_AT_ONCE : 1); i++)
        buffer_add_text(&sql, i % columns ? ", ?" : "), (?");
    buffer_add_text(&sql, ")");
    if (db_prepare(writer->db, sql.at, DB_NO_VALUES, &statement, &writer->error) == 0)
        map_put_pointer(&writer->statements, (uintptr_t)bulk->table, way + 1, statement);
    return statement;
}

/* Returns how many rows went in, from `first` on, before one whose key is taken. */
static size_t insert(const struct bulk *bulk, enum way way, size_t first)
{
    struct writer *writer = bulk->writer;
    size_t columns = bulk->values.len / bulk->rows, skipped = first * columns;
    sqlite3_stmt *statement = writer->error.code ? NULL : statement_for(bulk, way, columns);
    if (!statement)
        return 0;
    db_bind(statement, (struct db_values){bulk->values.at + skipped, bulk->values.len - skipped});
    if (sqlite3_step(statement) != SQLITE_DONE &&
        sqlite3_extended_errcode(writer->db) != SQLITE_CONSTRAINT_PRIMARYKEY)
        db_fail(writer->db, &writer->error);
    sqlite3_reset(statement);
    return writer->error.code ? 0 : (size_t)sqlite3_changes(writer->db);
}

static void write_row(struct bulk *bulk, size_t row)
{
    while (!insert(bulk, INSERT_ONE, row) && !bulk->writer->error.code) {
        if (!bulk->time_column) {
            insert(bulk, REPLACE_ONE, row);
            return;
        }
        bulk->values.at[row * (bulk->values.len / bulk->rows) + bulk->time_column].integer++;
    }
}

static void flush(struct bulk *bulk)
{
    size_t row = bulk->rows == ROWS_AT_ONCE ? insert(bulk, INSERT_MANY, 0) : 0;
    for (; row < bulk->rows; row++)
        write_row(bulk, row);
    vec_each(text, &bulk->texts)
        free(*text);
    bulk->rows = bulk->values.len = bulk->texts.len = 0;
}

void bulk_add(struct bulk *bulk, struct db_values row)
{
    writer_count_bytes(bulk->writer, row);
    vec_reserve(&bulk->values, row.count * ROWS_AT_ONCE);
    memcpy(bulk->values.at + bulk->values.len, row.at, row.count * sizeof(*row.at));
    bulk->values.len += row.count;
    if (++bulk->rows == ROWS_AT_ONCE)
        flush(bulk);
}

struct db_value bulk_name(struct bulk *bulk, const char *name)
{
    if (!name || text_is_clean(name))
        return db_text(name);
    vec_add(&bulk->texts, text_clean(name));
    return db_text(*vec_last(&bulk->texts));
}

struct db_value bulk_path(struct bulk *bulk, const char *path)
{
    if (!path || !strchr(path, '\\'))
        return bulk_name(bulk, path);
    vec_add(&bulk->texts, path_escape(path));
    return db_text(*vec_last(&bulk->texts));
}

void bulk_end(struct bulk *bulk)
{
    flush(bulk);
    vec_free(&bulk->values);
    vec_free(&bulk->texts);
}
