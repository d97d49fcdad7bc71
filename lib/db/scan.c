#include "db/scan.h"

#include <stddef.h>

struct scan {
    scan_visitor *visit;
    void *context;
    int result;
};

/* NULL if someone's own SQL calls the function. */
static __thread struct scan *current;

static void take_row(sqlite3_context *call, int count, sqlite3_value **columns)
{
    (void)count;
    struct scan *scan = current;
    if (!scan || (scan->result = scan->visit(scan->context, columns)) < 0)
        sqlite3_result_error(call, "no such function: each_row", -1);
}

static void finish(sqlite3_context *call)
{
    (void)call;
}

int scan_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error)
{
    if (sqlite3_prepare_v2(db, sql, -1, statement, NULL) == SQLITE_OK)
        return 0;
    /* Only we may call it, and no view of a file that someone else wrote. */
    sqlite3_create_function(db, "each_row", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL, NULL,
                            take_row, finish);
    return db_prepare(db, sql, DB_NO_VALUES, statement, error);
}

int scan_run(sqlite3_stmt *statement, struct db_values values, scan_visitor *visit, void *context,
             struct error *error)
{
    struct scan scan = {visit, context, 0}, *outer = current;
    db_bind(statement, values);
    current = &scan;
    int step = sqlite3_step(statement);
    current = outer;
    TRY(scan.result);
    return step == SQLITE_ROW ? 0 : db_fail(sqlite3_db_handle(statement), error);
}
