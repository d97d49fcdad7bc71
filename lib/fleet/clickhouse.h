/* Statements over ClickHouse's HTTP interface. Failures come with their cure, and with the errno
 * values of fleet/http.h. */
#pragma once

#include "base/scope.h"
#include "fleet/address.h"
#include "fleet/rowbinary.h"

struct clickhouse;

int clickhouse_open(const struct address_flags *flags, struct clickhouse **server,
                    struct error *error);
void clickhouse_close(struct clickhouse *server);
DEFINE_CLEANUP(struct clickhouse *, clickhouse_close)
const struct address *clickhouse_address(const struct clickhouse *server);
/* Makes the next statement ask again what kind of server it is, as it may have been replaced. */
void clickhouse_reset(struct clickhouse *server);
/* After a statement: settings of the user's that can cut a result short unnoticed, or NULL. */
const char *clickhouse_unsafe_settings(const struct clickhouse *server);

/* For one without a result. It names its own database, which need not exist yet. */
int clickhouse_execute(struct clickhouse *server, const char *sql, struct error *error);
/* `sql` ends before FORMAT. It returns once every shard has its rows. */
int clickhouse_insert(struct clickhouse *server, const char *sql, const void *gzipped_rows,
                      size_t size, struct error *error);

struct clickhouse_select {
    const char *sql; /* likewise */
    /* Reads one row. If that leaves the cursor failed it must change nothing, and is called again
     * when more has come. */
    int (*take_row)(void *context, struct cursor *row);
    void *context;
    const uint64_t *wanted; /* if there are any, the table `wanted`, with the column `hash` */
    size_t wanted_count;
};
int clickhouse_select(struct clickhouse *server, const struct clickhouse_select *select,
                      struct error *error);
/* For a result that is one UInt64. */
int clickhouse_count(struct clickhouse *server, const char *sql, uint64_t *count,
                     struct error *error);

/* Appends a string literal. */
void clickhouse_quote(struct buffer *sql, const char *text);
