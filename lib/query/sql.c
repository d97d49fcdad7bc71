#include "query/sql.h"

#include <strings.h>

#include "base/clock.h"
#include "base/units.h"
#include "db/budget.h"
#include "query/rows.h"

enum { STEPS_PER_CHECK = 1000, LARGEST_VALUE = 8 << 20, LONGEST_PATTERN = 1000 };

struct watch {
    const struct query_caller *caller;
    int64_t deadline;
};

static bool pragma_only_reads(const char *name, const char *argument)
{
    static const char *const with_argument[] = {"table_info", "table_xinfo", "table_list",
                                                "index_list", "index_info",  "integrity_check",
                                                "quick_check"};
    static const char *const without[] = {"application_id", "user_version", "page_count",
                                          "page_size", "freelist_count"};
    for (size_t i = 0; i < LENGTH(with_argument); i++)
        if (strcasecmp(name, with_argument[i]) == 0)
            return true;
    for (size_t i = 0; i < LENGTH(without); i++)
        if (strcasecmp(name, without[i]) == 0)
            return !argument;
    return false;
}

/* What sqlite3_stmt_readonly lets through, or what acts while it is being prepared. */
static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    (void)context, (void)database, (void)view;
    switch (action) {
    case SQLITE_ATTACH:
    case SQLITE_DETACH:
    case SQLITE_TRANSACTION:
    case SQLITE_SAVEPOINT:
        return SQLITE_DENY;
    case SQLITE_PRAGMA:
        return pragma_only_reads(first, second) ? SQLITE_OK : SQLITE_DENY;
    case SQLITE_FUNCTION:
        return strcasecmp(second, "load_extension") == 0 ||
                       strcasecmp(second, "fts3_tokenizer") == 0
                   ? SQLITE_DENY
                   : SQLITE_OK;
    default:
        return SQLITE_OK;
    }
}

static int must_stop(void *argument)
{
    const struct watch *watch = argument;
    return (watch->deadline && clock_monotonic() > watch->deadline) ||
           (watch->caller->is_cancelled && watch->caller->is_cancelled(watch->caller->context));
}

static int run(const struct query *query, const char *sql)
{
    AUTO_STATEMENT *statement = NULL, *second = NULL;
    const char *rest = NULL;
    int result = sqlite3_prepare_v2(query->db, sql, -1, &statement, &rest);
    bool on_view = result != SQLITE_OK && strstr(sqlite3_errmsg(query->db), "cannot modify");
    if (result == SQLITE_AUTH || on_view || !sqlite3_stmt_readonly(statement))
        return fail(query->error, EACCES,
                    "a query can only read" CURE
                    "use SELECT, and 'pmcctl delete' to remove a recording");
    if (result != SQLITE_OK && db_fail(query->db, query->error) != -EIO)
        return query->error->code;
    if (result != SQLITE_OK)
        return fail(query->error, EINVAL,
                    "SQL error: %s" CURE "'pmcctl query --help' lists the views",
                    sqlite3_errmsg(query->db));
    if (!statement || sqlite3_prepare_v2(query->db, rest, -1, &second, NULL) != SQLITE_OK || second)
        return fail(query->error, EINVAL,
                    "a query is exactly one SQL statement" CURE "send each by itself");
    result = rows_send_statement(query, statement);
    int code = sqlite3_errcode(query->db);
    /* A pragma that is used as a table is prepared, and so refused, only when it is read. */
    if (result == -EIO && code == SQLITE_AUTH)
        return fail(query->error, EACCES,
                    "a query can only read, and of the pragmas only those that describe the "
                    "tables, such as table_info" CURE "'pmcctl query --help' lists the views");
    /* Such as bad JSON, or an overflow: the statement's fault, and not the database's. */
    if (result == -EIO &&
        (code == SQLITE_ERROR || code == SQLITE_TOOBIG || code == SQLITE_MISMATCH))
        return fail(query->error, EINVAL, "SQL error: %s", sqlite3_errmsg(query->db));
    return result;
}

int sql_serve(const struct query *query, const char *sql)
{
    const struct query_caller *caller = query->caller;
    if (caller->is_confined)
        return fail(
            query->error, EACCES,
            "SQL can read everyone's recordings, so it is for root and the daemon's group" CURE
            "use report or export");
    struct watch watch = {caller,
                          caller->statement_ns ? clock_monotonic() + caller->statement_ns : 0};
    /* Else a large sort would escape the limit to the disk. */
    if (caller->memory_bytes)
        TRY(db_script(query->db, "PRAGMA temp_store = MEMORY", query->error));
    sqlite3_set_authorizer(query->db, authorize, NULL);
    sqlite3_limit(query->db, SQLITE_LIMIT_LENGTH, LARGEST_VALUE);
    sqlite3_limit(query->db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, LONGEST_PATTERN);
    sqlite3_limit(query->db, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_progress_handler(query->db, STEPS_PER_CHECK, must_stop, &watch);
    budget_limit(caller->memory_bytes);
    int result = run(query, sql);
    budget_limit(0);
    query_watch(query->db, caller);
    sqlite3_set_authorizer(query->db, NULL, NULL);
    if (result != -EINTR && (result != -ENOMEM || !caller->memory_bytes))
        return result;
    const struct query_terms *terms = query_terms(query);
    bool is_slow = result == -EINTR;
    return fail(
        query->error, EBUSY,
        "the query %s more than %s (%s)" CURE "narrow it by recording_id and time_ns%s",
        is_slow ? "ran for" : "needed",
        (is_slow ? units_duration(caller->statement_ns) : units_bytes(caller->memory_bytes)).text,
        is_slow ? "query_time" : terms->memory_limit,
        terms->can_read_file ? ", or run it on the file with --db" : "");
}
