/* Sends a table as replies of bounded size. */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"
#include "query/query.h"

struct rows_writer {
    const struct query *query;
    size_t width;
    VEC(Pmcd__Value) values;
    struct buffer bytes; /* of the texts and blobs, in order */
};

#define AUTO_ROWS CLEANUP(rows_writer_release) struct rows_writer

/* `columns` holds the names with a space between them. */
int rows_begin(struct rows_writer *table, const struct query *query, const char *columns);
void rows_add_integer(struct rows_writer *table, int64_t integer);
void rows_add_optional(struct rows_writer *table, bool is_known, int64_t integer);
void rows_add_real(struct rows_writer *table, double real);
void rows_add_text(struct rows_writer *table, const char *text); /* may be NULL */
/* Call after each row. */
int rows_end_row(struct rows_writer *table);
int rows_end(struct rows_writer *table);
void rows_writer_release(struct rows_writer *table);

/* Sends all of a statement's rows, under its column names. */
int rows_send_statement(const struct query *query, sqlite3_stmt *statement);
