#include "format/migration.h"

#include "base/clock.h"
#include "base/embed.h"
#include "base/mem.h"
#include "format/schema.h"

EMBED(format_tables, "lib/format/tables.sql");
EMBED(format_history, "lib/format/history.sql");
EMBED(format_views, "lib/format/views.sql");
EMBED(format_to_2, "lib/format/to_2.sql");

/* One for each earlier format, from 1 on. */
static const struct migration {
    const char *doing;
    const char *script;    /* makes the next format's tables of this one's */
    const char *additions; /* tables that are wholly new */
    /* For a WITH clause: how today's tables look, as far as this format's own differ. */
    const char *stand_ins;
} migrations[] = {
    {"adding the tables of format 2", format_to_2, format_history,
     "task AS NOT MATERIALIZED (SELECT *, NULL AS cgroup, NULL AS container FROM main.task),"
     "process AS NOT MATERIALIZED (SELECT *, NULL AS script, NULL AS container FROM main.process),"
     "recording AS NOT MATERIALIZED (SELECT *, NULL AS capture, NULL AS exit_code FROM "
     "main.recording),"
     "channel AS NOT MATERIALIZED (SELECT *, NULL AS scale, NULL AS scaled_unit, NULL AS "
     "unsupported FROM main.channel),"
     "gap AS NOT MATERIALIZED (SELECT *, NULL AS cause FROM main.gap),"
     "module AS NOT MATERIALIZED (SELECT *, NULL AS runtime FROM main.module),"
     "mapping_set (id, recording_id, segment_id) AS (SELECT 0, 0, 0 WHERE 0),"
     "set_mapping (set_id, start_addr, since_version, until_version, size, file_offset, module_id)"
     " AS (SELECT 0, 0, 0, 0, 0, 0, 0 WHERE 0),"
     "inheritance (process_id, set_id, version) AS (SELECT 0, 0, 0 WHERE 0),"
     "sum_level (recording_id, level, since_ns, until_ns) AS (SELECT 0, 0, 0, 0 WHERE 0),"
     "past_loss AS (SELECT * FROM main.loss WHERE 0),"
     "past_build (recording_id, exe, build, first_ns) AS (SELECT 0, 0, 0, 0 WHERE 0),"
     "burst (recording_id, start_ns, end_ns, frequency, cause) AS (SELECT 0, 0, 0, 0, 0 WHERE 0)"},
};
_Static_assert(LENGTH(migrations) == SCHEMA_VERSION - 1, "each format needs its migration");

int format_begin_new(sqlite3 *db, struct error *error)
{
    AUTO_FREE char *script = mem_printf(
        "PRAGMA auto_vacuum = INCREMENTAL; BEGIN;"
        "PRAGMA application_id = %d; PRAGMA user_version = %d; %s %s %s",
        SCHEMA_APPLICATION_ID, SCHEMA_VERSION, format_tables, format_history, format_views);
    return db_script(db, script, error);
}

int format_has_start_lines(sqlite3 *db, struct error *error)
{
    int64_t version;
    TRY(db_get_integer(db, "PRAGMA user_version", DB_NO_VALUES, &version, error));
    return version >= 2;
}

int format_prepare(sqlite3 *db, const char *select, struct db_values values,
                   sqlite3_stmt **statement, struct error *error)
{
    int64_t version;
    TRY(db_get_integer(db, "PRAGMA user_version", DB_NO_VALUES, &version, error));
    if (version < 1 || version >= SCHEMA_VERSION)
        return db_prepare(db, select, values, statement, error);
    AUTO_FREE char *sql = mem_printf("WITH %s %s", migrations[version - 1].stand_ins, select);
    return db_prepare(db, sql, values, statement, error);
}

struct progress {
    format_progress *tell;
    void *context;
    int step, steps;
    const char *doing;
    int64_t last_told;
};

static int tell_if_due(void *argument)
{
    struct progress *progress = argument;
    if (clock_monotonic() - progress->last_told >= SECOND) {
        progress->tell(progress->context, progress->step, progress->steps, progress->doing);
        progress->last_told = clock_monotonic();
    }
    return 0;
}

static int run_step(sqlite3 *db, struct progress *progress, const char *doing, const char *script,
                    struct error *error)
{
    progress->doing = doing;
    progress->last_told = clock_monotonic();
    progress->tell(progress->context, ++progress->step, progress->steps, doing);
    return db_script(db, script, error);
}

/* Only those that we make: a user may have added others to the file. */
static int drop_views(sqlite3 *db, struct error *error)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(db,
                   "SELECT group_concat('DROP VIEW ' || name, ';') FROM sqlite_schema"
                   " WHERE type = 'view' AND instr(?, 'CREATE VIEW ' || name || ' AS')",
                   DB_VALUES(db_text(format_views)), &row, error));
    TRY(db_step(row, error));
    AUTO_FREE char *script = mem_strdup(db_column_text(row, 0));
    sqlite3_reset(row);
    return db_script(db, script, error);
}

static int run_steps(sqlite3 *db, int version, struct progress *progress, struct error *error)
{
    TRY(db_script(db, "BEGIN IMMEDIATE", error));
    for (; version < SCHEMA_VERSION; version++) {
        const struct migration *migration = &migrations[version - 1];
        AUTO_FREE char *script = mem_printf("%s %s", migration->script, migration->additions);
        TRY(run_step(db, progress, migration->doing, script, error));
    }
    TRY(drop_views(db, error));
    TRY(run_step(db, progress, "replacing the views", format_views, error));
    AUTO_FREE char *commit = mem_printf("PRAGMA user_version = %d; COMMIT", SCHEMA_VERSION);
    return run_step(db, progress, "committing", commit, error);
}

int format_migrate(sqlite3 *db, int version, format_progress *tell, void *context,
                   struct error *error)
{
    enum { INSTRUCTIONS_PER_CHECK = 100000, LAST_STEPS = 2 };
    struct progress progress = {tell, context, .steps = SCHEMA_VERSION - version + LAST_STEPS};
    sqlite3_progress_handler(db, INSTRUCTIONS_PER_CHECK, tell_if_due, &progress);
    int result = run_steps(db, version, &progress, error);
    sqlite3_progress_handler(db, 0, NULL, NULL);
    if (result < 0)
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return result;
}
