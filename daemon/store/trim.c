#include "store/trim.h"

#include "base/clock.h"
#include "store/history.h"

/* A task is sampled, and a count credited to it, a little after it has ended. */
static const int64_t use_after_end = 2 * SECOND;

/* In all of these ?1 is the recording, ?2 a time, and ?3 a number of rows. */
#define LAST_USE "coalesce(used_ns, ended_ns)"
#define CHANNELS "(SELECT id FROM channel WHERE recording_id = ?1)"
#define LIVING "(SELECT id FROM process WHERE recording_id = ?1 AND " LAST_USE " IS NULL)"
#define DEAD "(SELECT id FROM process WHERE recording_id = ?1 AND " LAST_USE " < ?2 LIMIT ?3 / 8)"
#define DEAD_THREADS "FROM thread WHERE process_id IN " LIVING " AND " LAST_USE " < ?2 LIMIT ?3"
#define NTH_TIME(table)                                                                       \
    "SELECT (SELECT time_ns FROM " table " WHERE channel_id = c.id ORDER BY time_ns LIMIT 1 " \
    "OFFSET ?3) AS t FROM channel c WHERE recording_id = ?1"
#define NTH_TIMES NTH_TIME("sample") " UNION ALL " NTH_TIME("increment")
#define EARLIER "channel_id IN " CHANNELS " AND time_ns < ?2"
#define SOME_OF_DEAD(table)                                                                 \
    "DELETE FROM " table " WHERE id IN (SELECT id FROM " table " WHERE process_id IN " DEAD \
    " LIMIT ?3)"

void trim_close_lives(struct writer *writer, int64_t recording_id, int64_t time_ns)
{
    struct db_values values = DB_VALUES(db_integer(recording_id), db_integer(time_ns));
    writer_run(writer,
               "UPDATE task SET used_ns = ?2 WHERE process_id IN " LIVING " AND used_ns IS NULL",
               values);
    writer_run(writer,
               "UPDATE thread SET used_ns = ?2 WHERE process_id IN " LIVING " AND " LAST_USE
               " IS NULL",
               values);
    writer_run(writer, "UPDATE process SET used_ns = ?2 WHERE id IN " LIVING, values);
}

struct trimmed trim_advance(struct writer *writer, const struct trim *trim)
{
    struct db_value id = db_integer(trim->recording_id), rows = db_integer(trim->rows);
    int64_t reached =
        writer_get(writer, "SELECT coalesce(expired_ns, started_ns) FROM recording WHERE id = ?",
                   DB_VALUES(id));
    /* Where processes come faster than samples, they set the pace. */
    int64_t nth = writer_get(writer,
                             "SELECT min(t) FROM (" NTH_TIMES " UNION ALL SELECT (SELECT " LAST_USE
                             " FROM process"
                             " WHERE recording_id = ?1 AND " LAST_USE " >= ?2 ORDER BY " LAST_USE
                             " LIMIT 1 OFFSET ?3 / 8))",
                             DB_VALUES(id, db_integer(reached), rows));
    struct trimmed done = {.until_ns = nth && nth < trim->limit_ns ? nth + 1 : trim->limit_ns};
    struct db_values values = DB_VALUES(id, db_integer(done.until_ns));

    int64_t details =
        writer_run(writer,
                   "DELETE FROM sample WHERE channel_id IN (SELECT id FROM channel WHERE"
                   " recording_id = ?1 AND event IN " SCHEMA_DETAILS ") AND time_ns < ?2",
                   values);
    done.truncated = writer_get(writer,
                                "SELECT count(*) FROM sample WHERE " EARLIER
                                " AND (SELECT cut FROM stack WHERE id = stack_id)",
                                values);
    done.samples = writer_run(writer, "DELETE FROM sample WHERE " EARLIER, values);
    done.counts = writer_run(writer, "DELETE FROM increment WHERE " EARLIER, values) + details;
    if (!done.samples && !done.counts && done.until_ns <= reached)
        return (struct trimmed){0};
    done.lost = writer_get(
        writer,
        "SELECT sum(count) FROM loss WHERE recording_id = ?1 AND time_ns < ?2 AND unit = 'samples'",
        values);
    history_keep_losses(writer, trim->recording_id, done.until_ns);
    writer_run(writer, "DELETE FROM loss WHERE recording_id = ?1 AND time_ns < ?2", values);
    writer_run(writer, "DELETE FROM revision WHERE recording_id = ?1 AND until_ns < ?2", values);
    writer_run(writer,
               "UPDATE recording SET expired_ns = max(?2, coalesce(expired_ns, ?2)), expired = "
               "expired + ?3,"
               " expired_lost = expired_lost + ?4, samples = samples - ?3, lost = lost - ?4, taken "
               "= taken - ?3 - ?4, truncated = "
               "truncated - ?5,"
               " bytes = bytes - CAST(1.0 * bytes * ?3 / (samples + 1) AS INTEGER) WHERE id = ?1",
               DB_VALUES(id, db_integer(done.until_ns), db_integer(done.samples),
                         db_integer(done.lost), db_integer(done.truncated)));
    history_forget(writer, trim->recording_id);
    return done;
}

/* Returns whether any went. Each kind goes only once none of the kind before it is left. */
static bool remove_in_order(struct writer *writer, const char *const *steps, size_t count,
                            struct db_values values, int64_t rows)
{
    int64_t removed = 0;
    for (size_t i = 0; i < count && removed < rows; i++)
        removed += writer_run(writer, steps[i], values);
    return removed;
}

static bool tidy_tasks(struct writer *writer, const struct trim *trim, int64_t before_ns)
{
    static const char *const of_dead[] = {
        SOME_OF_DEAD("task"),
        SOME_OF_DEAD("thread"),
        "DELETE FROM mapping WHERE (process_id, start_addr, mapped_ns) IN"
        " (SELECT process_id, start_addr, mapped_ns FROM mapping WHERE process_id IN " DEAD
        " LIMIT ?3)",
        "DELETE FROM inheritance WHERE process_id IN " DEAD,
        "DELETE FROM process WHERE id IN " DEAD,
    };
    struct db_values values =
        DB_VALUES(db_integer(trim->recording_id), db_integer(before_ns), db_integer(trim->rows));
    writer_run(writer,
               "INSERT INTO past_build SELECT ?1, p.exe, " SUM_BUILD
               ", min(coalesce(p.started_ns, 0)),"
               " ?2 FROM" SUM_PROGRAMS " WHERE p.id IN " DEAD
               " AND " SUM_REACH("?1") " GROUP BY 2, 3 ON CONFLICT DO UPDATE SET first_ns = "
                                       "min(first_ns, excluded.first_ns),"
                                       " last_ns = ?2",
               values);
    if (remove_in_order(writer, of_dead, LENGTH(of_dead), values, trim->rows))
        return true;
    /* A process that lives for months goes through threads, and a thread through names. */
    int removed = writer_run(
        writer,
        "DELETE FROM task WHERE (process_id, thread_id) IN (SELECT process_id, id " DEAD_THREADS
        ")",
        values);
    removed +=
        writer_run(writer, "DELETE FROM thread WHERE id IN (SELECT id " DEAD_THREADS ")", values);
    return removed ||
           writer_run(
               writer,
               "DELETE FROM task WHERE id IN (SELECT id FROM task WHERE process_id IN " LIVING
               " AND used_ns < ?2 LIMIT ?3)",
               values);
}

/* Here ?2 is the segment. */
#define OF_SEGMENT(column) "(SELECT " column " FROM segment WHERE first_id = ?2)"
#define LAST_PROCESS OF_SEGMENT("last_process_id")
#define SOME_OF_SEGMENT(table, order)                          \
    "DELETE FROM " table " WHERE id IN (SELECT id FROM " table \
    " WHERE id BETWEEN ?2 AND " OF_SEGMENT("last_id") " ORDER BY id " order " LIMIT ?3)"

/* Those of earlier segments too: the processes that kept them may be gone by now. */
#define LEFT_BY_SEGMENT                             \
    " WHERE recording_id = ?1 AND segment_id <= ?2" \
    " AND (segment_id = ?2 OR segment_id NOT IN (SELECT first_id FROM segment))"
#define UNUSED_SETS                                                                     \
    "(SELECT id FROM mapping_set" LEFT_BY_SEGMENT " AND id NOT IN (SELECT set_id FROM " \
    "inheritance WHERE process_id <= " LAST_PROCESS "))"

static bool tidy_segment(struct writer *writer, const struct trim *trim, int64_t before_ns)
{
    static const char *const steps[] = {
        SOME_OF_SEGMENT("stack", "DESC"), /* each builds on earlier ones */
        SOME_OF_SEGMENT("frame", "ASC"),
        SOME_OF_SEGMENT("symbol", "ASC"),
        "DELETE FROM set_mapping WHERE (set_id, start_addr, since_version) IN (SELECT set_id,"
        " start_addr, since_version FROM set_mapping WHERE set_id IN " UNUSED_SETS " LIMIT ?3)",
        "DELETE FROM mapping_set WHERE id IN " UNUSED_SETS,
    };
    struct db_value id = db_integer(trim->recording_id);
    int64_t first_id = writer_get(
        writer,
        "SELECT first_id FROM segment s WHERE recording_id = ?1 AND last_ns < ?2 AND first_id < ?3"
        " AND NOT (is_supplement AND EXISTS (SELECT 1 FROM segment WHERE recording_id = ?1"
        " AND first_id < s.first_id)) ORDER BY first_id LIMIT 1",
        DB_VALUES(id, db_integer(before_ns), db_integer(trim->open_segment)));
    struct db_values values = DB_VALUES(id, db_integer(first_id), db_integer(trim->rows));
    if (!first_id || remove_in_order(writer, steps, LENGTH(steps), values, trim->rows))
        return first_id;

    writer_run(
        writer,
        "DELETE FROM mapping AS m WHERE process_id IN " LIVING " AND mapped_ns < ?2 AND EXISTS"
        " (SELECT 1 FROM mapping WHERE process_id = m.process_id AND start_addr = m.start_addr"
        " AND mapped_ns > m.mapped_ns AND mapped_ns < ?2)",
        DB_VALUES(id, db_integer(before_ns)));
    writer_run(writer,
               "DELETE FROM module" LEFT_BY_SEGMENT
               " AND id NOT IN (SELECT module_id FROM mapping_set s CROSS JOIN set_mapping m"
               " ON m.set_id = s.id WHERE s.recording_id = ?1 AND s.segment_id <= ?2)"
               " AND id NOT IN (SELECT module_id FROM process p CROSS JOIN mapping m ON "
               "m.process_id = p.id"
               " WHERE +p.recording_id = ?1 AND p.id <= " LAST_PROCESS ")",
               values);
    /* Later segments take over what is left, and a supplement may be older than its users. */
    writer_run(writer,
               "UPDATE segment SET last_process_id = " LAST_PROCESS
               " WHERE recording_id = ?1 AND first_id > ?2 AND last_process_id < " LAST_PROCESS,
               values);
    writer_run(writer, "DELETE FROM segment WHERE first_id = ?2", values);
    return true;
}

bool trim_tidy(struct writer *writer, const struct trim *trim)
{
    struct db_values first =
        DB_VALUES(db_integer(trim->recording_id), db_integer(0), db_integer(0));
    int64_t floor = writer_get(writer, "SELECT expired_ns FROM recording WHERE id = ?", first);
    if (!floor)
        return false;
    /* After the clock was set back, there can be older rows again. */
    int64_t oldest = writer_get(writer, "SELECT min(t) FROM (" NTH_TIMES ")", first);
    floor = MIN(MIN(floor, oldest ?: floor), trim->limit_ns);
    int64_t interval = writer_get(writer, "SELECT interval_ns FROM recording WHERE id = ?", first);
    return tidy_tasks(writer, trim, floor - interval - use_after_end) ||
           tidy_segment(writer, trim, floor);
}
