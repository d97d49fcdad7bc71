#include "push/tables.h"

#include <limits.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"

#define ORIGIN "day Date, host String, recording UInt64, version Int64, time_ns Int64, "
#define TASK                                                                         \
    "pid Int32, tid Int32, comm String, process String, exe String, cgroup String, " \
    "process_id Int64, thread_id Int64"
#define IDENTITY "service String, unit String, container String"

/* A row that is sent again has the same key and goes to the same shard, so it replaces itself.
 * Unless `day` is in the key, FINAL on newer servers opens every day. */
static const struct definition {
    const char *name, *columns, *key;
    const char *added; /* the columns that follow those of release 1, or NULL */
} definitions[TABLES] = {
    [FRAMES] = {"frames",
                "day Date, hash UInt64, function String, module String, file String, "
                "line UInt32, kernel UInt8, inlined UInt8",
                "hash", "language String, runtime UInt8, start_line UInt32"},
    [STACKS] = {"stacks", "day Date, hash UInt64, frames Array(UInt64)", "hash"},
    [SAMPLES] = {"samples",
                 ORIGIN "event String, cpu Int32, " TASK
                        ", weight UInt64, stack UInt64, leaf UInt64, cut UInt8",
                 "day, event, host, recording, time_ns, cpu", IDENTITY},
    [COUNTS] = {"counts",
                ORIGIN "event String, cpu Int32, " TASK
                       ", task_id Int64, value Nullable(Int64), enabled_ns Int64, running_ns Int64",
                "day, event, host, recording, time_ns, cpu, task_id", IDENTITY},
    [LOSSES] = {"losses", ORIGIN "reason String, unit String, count UInt64",
                "day, host, recording, time_ns, reason"},
    [GAPS] = {"gaps", ORIGIN "reason String, start_ns Int64, end_ns Int64, samples UInt64",
              "host, recording, start_ns, reason"},
    [RECORDINGS] =
        {"recordings",
         "host String, recording UInt64, version Int64, id Int64, "
         "name String, kind String, state String, labels Array(String), "
         "events Array(String), units Array(String), started_ns Int64, stopped_ns Int64, "
         "current_ns Int64, complete UInt8, cursor Array(Int64)",
         "host, recording"},
};

static char *columns_of(enum table table, bool is_old)
{
    const char *added = is_old ? NULL : definitions[table].added;
    return mem_printf("%s%s%s", definitions[table].columns, added ? ", " : "", added ?: "");
}

typedef VEC(char *) statement_list;

static void statement_list_free(statement_list *statements)
{
    vec_each(statement, statements)
        free(*statement);
    vec_free(statements);
}

static void list_statements(const char *database, const char *cluster, statement_list *statements)
{
    vec_add(statements, mem_printf("CREATE DATABASE IF NOT EXISTS `%s`", database));
    for (enum table table = 0; table < TABLES; table++) {
        const struct definition *definition = &definitions[table];
        bool is_shared = table == FRAMES || table == STACKS;
        AUTO_FREE char *columns = columns_of(table, false);
        vec_add(statements,
                mem_printf("CREATE TABLE IF NOT EXISTS `%s`.%s%s\n(%s)\n"
                           "ENGINE = ReplacingMergeTree%s%s ORDER BY (%s)",
                           database, definition->name, cluster ? "_local" : "", columns,
                           is_shared ? "" : "(version)",
                           table == RECORDINGS ? "" : " PARTITION BY day", definition->key));
        if (cluster)
            vec_add(statements,
                    mem_printf("CREATE TABLE IF NOT EXISTS `%s`.%s AS `%s`.%s_local\n"
                               "ENGINE = Distributed('%s', '%s', '%s_local', %s)",
                               database, definition->name, database, definition->name, cluster,
                               database, definition->name, is_shared ? "hash" : "sipHash64(host)"));
    }
}

void tables_print(const char *database, const char *cluster)
{
    CLEANUP(statement_list_free) statement_list statements = {0};
    list_statements(database, cluster, &statements);
    vec_each(statement, &statements)
        printf("%s;\n\n", *statement);
}

/* IF NOT EXISTS would pass over tables that were made the other way. */
static int check_server(struct clickhouse *server, const char *cluster, struct error *error)
{
    const struct address *address = clickhouse_address(server);
    uint64_t members, others;
    AUTO_FREE char *of_cluster =
        mem_printf("SELECT count() FROM system.clusters WHERE cluster = '%s'", cluster ?: "");
    AUTO_FREE char *of_tables =
        mem_printf("SELECT count() FROM system.tables WHERE database = '%s' AND name = 'samples' "
                   "AND engine %s 'Distributed'",
                   address->database, cluster ? "!=" : "=");
    TRY(clickhouse_count(server, of_cluster, &members, error));
    TRY(clickhouse_count(server, of_tables, &others, error));
    if (cluster && !members)
        return fail(error, ENOENT, "%s knows no cluster '%s'" CURE "add it to its remote_servers",
                    address->url, cluster);
    if (others)
        return fail(error, EEXIST,
                    "%s already has pmcd's tables for %s" CURE
                    "%s --cluster, or name another database",
                    address->url, cluster ? "a single server" : "a cluster",
                    cluster ? "leave out" : "give");
    return 0;
}

static int has_column(struct clickhouse *server, const char *table, const char *column,
                      struct error *error)
{
    AUTO_FREE char *sql =
        mem_printf("SELECT count() FROM system.columns WHERE database = '%s' AND "
                   "table = '%s' AND name = '%.*s'",
                   clickhouse_address(server)->database, table, (int)strcspn(column, " "), column);
    uint64_t count;
    TRY(clickhouse_count(server, sql, &count, error));
    return count > 0;
}

/* Older servers have no ADD COLUMN IF NOT EXISTS. No row is rewritten. */
static int add_columns(struct clickhouse *server, enum table table, const char *suffix,
                       struct error *error)
{
    AUTO_FREE char *name = mem_printf("%s%s", definitions[table].name, suffix),
                   *added = mem_strdup(definitions[table].added);
    for (char *rest = added, *column; (column = strsep(&rest, ","));) {
        column += strspn(column, " ");
        int is_there = has_column(server, name, column, error);
        TRY(is_there);
        AUTO_FREE char *sql = mem_printf("ALTER TABLE `%s`.%s ADD COLUMN %s",
                                         clickhouse_address(server)->database, name, column);
        if (!is_there)
            TRY(clickhouse_execute(server, sql, error));
    }
    return 0;
}

int tables_are_old(struct clickhouse *server, struct error *error)
{
    /* By the column that is added last. Tables that are missing altogether are not old. */
    AUTO_FREE char *sql =
        mem_printf("SELECT toUInt64(count() > 0 AND countIf(name = 'container') = 0)"
                   " FROM system.columns WHERE database = '%s' AND table = 'counts'",
                   clickhouse_address(server)->database);
    uint64_t are_old;
    TRY(clickhouse_count(server, sql, &are_old, error));
    return are_old != 0;
}

int tables_create(struct clickhouse *server, const char *cluster, struct error *error)
{
    CLEANUP(statement_list_free) statement_list statements = {0};
    list_statements(clickhouse_address(server)->database, cluster, &statements);
    vec_each(statement, &statements) {
        TRY(clickhouse_execute(server, *statement, error));
        if (statement == statements.at) /* now that there is a database to ask in */
            TRY(check_server(server, cluster, error));
    }
    for (enum table table = 0; table < TABLES; table++) {
        if (cluster)
            TRY(add_columns(server, table, "_local", error));
        TRY(add_columns(server, table, "", error));
    }
    return 0;
}

const char *tables_name(enum table table)
{
    return definitions[table].name;
}

/* Returns what follows the type, which must be one of those in the definitions. */
static const char *skip_value(const char *type, struct cursor *row)
{
    if (text_starts(type, "Array(") || text_starts(type, "Nullable(")) {
        uint64_t count = *type == 'A' ? rowbinary_length(row) : !cursor_u8(row);
        while (count-- && !row->failed)
            skip_value(strchr(type, '(') + 1, row);
    } else if (text_starts(type, "String")) {
        rowbinary_text(row);
    } else if (text_starts(type, "Date")) {
        cursor_u16(row);
    } else {
        cursor_take(row, strtoul(strpbrk(type, "123456789"), NULL, 10) / CHAR_BIT);
    }
    return strchrnul(type, ',');
}

static void skip_columns(const char *columns, struct cursor *rows)
{
    for (const char *at = columns; *at;)
        at = skip_value(strchr(at + strspn(at, ", "), ' ') + 1, rows);
}

void tables_skip_row(enum table table, bool is_old, struct cursor *rows)
{
    skip_columns(definitions[table].columns, rows);
    if (!is_old && definitions[table].added)
        skip_columns(definitions[table].added, rows);
}

int tables_insert(struct clickhouse *server, enum table table, bool is_old,
                  const struct buffer *gzipped, struct error *error)
{
    /* Named, so that a later version may add columns. */
    AUTO_BUFFER sql = {0};
    buffer_printf(&sql, "INSERT INTO %s (", definitions[table].name);
    AUTO_FREE char *columns = columns_of(table, is_old);
    for (const char *column = columns; column;) {
        const char *next = strstr(column, ", ");
        buffer_printf(&sql, "%.*s%s", (int)strcspn(column, " "), column, next ? "," : ")");
        column = next ? next + 2 : NULL;
    }
    return clickhouse_insert(server, sql.at, gzipped->at, gzipped->len, error);
}
