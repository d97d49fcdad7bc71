#include "query/rows.h"

#include "base/text.h"

enum { VALUE_OVERHEAD = 12 };

static int begin(struct rows_writer *table, const struct query *query, char **names, size_t count)
{
    *table = (struct rows_writer){.query = query, .width = count};
    Pmcd__Columns columns = PMCD__COLUMNS__INIT;
    columns.names = names;
    columns.n_names = count;
    return query_send(query, WIRE_REPLY(COLUMNS, columns, &columns));
}

int rows_begin(struct rows_writer *table, const struct query *query, const char *columns)
{
    AUTO_FREE char *copy = mem_strdup(columns);
    AUTO_FREE char **names = mem_zeroed(strlen(columns), sizeof(*names));
    size_t count = 0;
    for (char *rest = copy; rest;)
        names[count++] = strsep(&rest, " ");
    return begin(table, query, names, count);
}

static Pmcd__Value *add(struct rows_writer *table, Pmcd__Value__KindCase kind)
{
    vec_add(&table->values, PMCD__VALUE__INIT);
    vec_last(&table->values)->kind_case = kind;
    return vec_last(&table->values);
}

static void add_bytes(struct rows_writer *table, Pmcd__Value__KindCase kind, const void *bytes,
                      size_t size)
{
    add(table, kind)->text.len = size;
    buffer_add(&table->bytes, bytes, size);
}

static void add_null(struct rows_writer *table)
{
    add(table, PMCD__VALUE__KIND__NOT_SET);
}

void rows_add_integer(struct rows_writer *table, int64_t integer)
{
    add(table, PMCD__VALUE__KIND_INTEGER)->integer = integer;
}

void rows_add_optional(struct rows_writer *table, bool is_known, int64_t integer)
{
    add(table, is_known ? PMCD__VALUE__KIND_INTEGER : PMCD__VALUE__KIND__NOT_SET)->integer =
        integer;
}

void rows_add_real(struct rows_writer *table, double real)
{
    add(table, PMCD__VALUE__KIND_REAL)->real = real;
}

void rows_add_text(struct rows_writer *table, const char *text)
{
    if (text)
        add_bytes(table, PMCD__VALUE__KIND_TEXT, text, strlen(text));
    else
        add_null(table);
}

static void add_column(struct rows_writer *table, sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER) {
        rows_add_integer(table, sqlite3_column_int64(statement, column));
    } else if (type == SQLITE_FLOAT) {
        rows_add_real(table, sqlite3_column_double(statement, column));
    } else if (type == SQLITE_NULL) {
        add_null(table);
    } else {
        const void *bytes = sqlite3_column_blob(statement, column);
        add_bytes(table, type == SQLITE_TEXT ? PMCD__VALUE__KIND_TEXT : PMCD__VALUE__KIND_BLOB,
                  bytes, bytes ? sqlite3_column_bytes(statement, column) : 0);
    }
}

int rows_end(struct rows_writer *table)
{
    if (!table->values.len)
        return 0;
    Pmcd__Rows message = PMCD__ROWS__INIT;
    message.n_rows = table->values.len / table->width;
    AUTO_FREE Pmcd__Value **values = mem_zeroed(table->values.len, sizeof(Pmcd__Value *));
    AUTO_FREE Pmcd__Row *rows = mem_zeroed(message.n_rows, sizeof(*rows));
    AUTO_FREE Pmcd__Row **row_pointers = message.rows =
        mem_zeroed(message.n_rows, sizeof(Pmcd__Row *));
    size_t offset = 0;
    for (size_t i = 0; i < table->values.len; i++) {
        Pmcd__Value *value = values[i] = &table->values.at[i];
        if (value->kind_case == PMCD__VALUE__KIND_TEXT ||
            value->kind_case == PMCD__VALUE__KIND_BLOB) {
            value->text.data = (uint8_t *)table->bytes.at + offset;
            offset += value->text.len;
        }
    }
    for (size_t i = 0; i < message.n_rows; i++) {
        pmcd__row__init(row_pointers[i] = &rows[i]);
        rows[i].values = values + i * table->width;
        rows[i].n_values = table->width;
    }
    int result = query_send(table->query, WIRE_REPLY(ROWS, rows, &message));
    table->values.len = 0;
    buffer_truncate(&table->bytes, 0);
    return result;
}

int rows_end_row(struct rows_writer *table)
{
    if (table->bytes.len > WIRE_MAX_REPLY / 2)
        return fail(table->query->error, EMSGSIZE,
                    "a row is larger than 8 MiB" CURE "select less, or use substr()");
    return table->bytes.len + table->values.len * VALUE_OVERHEAD >= WIRE_CHUNK ? rows_end(table)
                                                                               : 0;
}

void rows_writer_release(struct rows_writer *table)
{
    vec_free(&table->values);
    buffer_free(&table->bytes);
}

int rows_send_statement(const struct query *query, sqlite3_stmt *statement)
{
    /* The first step comes first, so that a statement that fails at once sends nothing. */
    int found = db_step(statement, query->error), width = sqlite3_column_count(statement);
    TRY(found);
    AUTO_FREE char **names = mem_zeroed(width, sizeof(*names));
    for (int i = 0; i < width; i++)
        names[i] = text_clean(sqlite3_column_name(statement, i) ?: "");
    AUTO_ROWS table;
    int result = begin(&table, query, names, width);
    for (int i = 0; i < width; i++)
        free(names[i]);
    TRY(result);

    for (; found > 0; found = db_step(statement, query->error)) {
        for (int i = 0; i < width && table.bytes.len <= WIRE_MAX_REPLY / 2; i++)
            add_column(&table, statement, i);
        TRY(rows_end_row(&table));
    }
    return found ?: rows_end(&table);
}
