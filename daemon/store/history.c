#include "store/history.h"

#define OF_LEVEL " WHERE recording_id = ?1 AND level = ?2"
#define LIVE_STEPS " WHERE level IN (0, 1, 2) AND recording_id = ?1"
_Static_assert(SUM_LEVELS == 3, "the SQL lists them");

int64_t history_age_of(int level, int64_t history_age_ns)
{
    static const int64_t ages[SUM_LEVELS] = {3 * DAY, 35 * DAY, 36500 * DAY};
    return MIN(ages[level], history_age_ns ?: INT64_MAX);
}

int64_t history_summed_until(struct writer *writer, int64_t recording_id, int level)
{
    return writer_get(writer, "SELECT until_ns FROM sum_level" OF_LEVEL,
                      DB_VALUES(db_integer(recording_id), db_integer(level)));
}

static int64_t reach_of(struct writer *writer, int64_t recording_id, int level)
{
    struct db_values values = DB_VALUES(db_integer(recording_id), db_integer(level));
    return level < 0 ? writer_get(writer, "SELECT expired_ns FROM recording WHERE id = ?", values)
                     : writer_get(writer, "SELECT since_ns FROM sum_level" OF_LEVEL, values);
}

int64_t history_begin_level(struct writer *writer, int64_t recording_id, int level,
                            int64_t oldest_ns)
{
    struct db_value id = db_integer(recording_id);
    int64_t until_ns = history_summed_until(writer, recording_id, level),
            /* If the clock was set back, there are samples from before the start. */
        first_ns =
            reach_of(writer, recording_id, level - 1)
                ?: writer_get(
                       writer,
                       "SELECT max(1, min(started_ns, coalesce((SELECT min((SELECT"
                       " min(time_ns) FROM sample WHERE channel_id = c.id)) FROM channel c"
                       " WHERE recording_id = ?1), started_ns))) FROM recording WHERE id = ?1",
                       DB_VALUES(id));
    first_ns = MAX(first_ns, oldest_ns);
    if (first_ns <= until_ns)
        return until_ns;
    struct db_values values = DB_VALUES(id, db_integer(level), db_integer(first_ns));
    writer_run(writer,
               "UPDATE sum_step SET level = NULL" OF_LEVEL " AND until_ns <= ?3 AND since_ns < ?4",
               DB_VALUES(id, db_integer(level), db_integer(first_ns), db_integer(oldest_ns)));
    writer_run(
        writer,
        "INSERT INTO sum_level VALUES (?1, ?2, ?3, ?3) ON CONFLICT DO UPDATE SET until_ns = ?3,"
        " since_ns = iif(EXISTS (SELECT 1 FROM sum_step" OF_LEVEL "), since_ns, ?3)",
        values);
    return first_ns;
}

void history_note_summed(struct writer *writer, int64_t recording_id, int level, int64_t until_ns)
{
    writer_run(writer, "UPDATE sum_level SET until_ns = max(until_ns, ?3)" OF_LEVEL,
               DB_VALUES(db_integer(recording_id), db_integer(level), db_integer(until_ns)));
}

void history_note_skipped(struct writer *writer, int64_t recording_id, int64_t until_ns)
{
    int64_t from_ns = history_summed_until(writer, recording_id, 0);
    struct db_values values =
        DB_VALUES(db_integer(recording_id), db_integer(from_ns), db_integer(until_ns));
    if (!from_ns || from_ns >= until_ns)
        return;
    if (!writer_run(writer,
                    "UPDATE gap SET end_ns = ?3 WHERE recording_id = ?1 AND end_ns = ?2 AND reason "
                    "= 'not-summed'",
                    values))
        writer_run(writer, "REPLACE INTO gap VALUES (?, ?, 'not-summed', ?, 'the disk was full')",
                   values);
    history_note_summed(writer, recording_id, 0, until_ns);
}

void history_note_revised(struct writer *writer, int64_t recording_id, int64_t since_ns)
{
    if (since_ns >= history_summed_until(writer, recording_id, 0))
        return;
    /* Where fine steps have gone, coarser ones need all of theirs again. */
    if (since_ns < reach_of(writer, recording_id, 0))
        since_ns -= since_ns % sum_length(SUM_LEVELS - 1);
    for (int level = 0; level < SUM_LEVELS; level++) {
        struct db_value id = db_integer(recording_id), which = db_integer(level);
        int64_t source_ns = reach_of(writer, recording_id, level - 1);
        since_ns = MAX(MAX(since_ns, source_ns), 1);
        /* The step that holds that moment stays as it is if part of its source has gone. */
        since_ns = writer_get(writer,
                              "SELECT iif(since_ns >= ?4, since_ns, until_ns) FROM (SELECT * FROM "
                              "sum_step" OF_LEVEL
                              " AND until_ns > ?3 ORDER BY until_ns LIMIT 1) WHERE since_ns < ?3",
                              DB_VALUES(id, which, db_integer(since_ns), db_integer(source_ns)))
                       ?: since_ns;
        struct db_values values = DB_VALUES(id, which, db_integer(since_ns));
        writer_run(writer, "UPDATE sum_step SET level = NULL" OF_LEVEL " AND until_ns > ?3",
                   values);
        writer_run(writer,
                   "UPDATE sum_level SET since_ns = min(since_ns, ?3), until_ns = min(until_ns, "
                   "?3)" OF_LEVEL,
                   values);
    }
}

void history_remove_step(struct writer *writer, int64_t step_id)
{
    writer_run(writer, "UPDATE sum_step SET level = NULL WHERE id = ?",
               DB_VALUES(db_integer(step_id)));
}

void history_expire_step(struct writer *writer, int64_t step_id)
{
#define OF_STEP(column)                                                  \
    writer_get(writer, "SELECT " column " FROM sum_step s WHERE id = ?", \
               DB_VALUES(db_integer(step_id)))
    int64_t recording_id = OF_STEP("recording_id"), level = OF_STEP("level"),
            until_ns = OF_STEP("max(until_ns, coalesce((SELECT end_ns FROM burst WHERE is_burst AND"
                               " recording_id = s.recording_id AND start_ns <= since_ns"
                               " ORDER BY start_ns DESC LIMIT 1), 0))");
    struct db_values values = DB_VALUES(db_integer(recording_id), db_integer(level),
                                        db_integer(until_ns), db_integer(OF_STEP("since_ns")));
    writer_run(writer,
               "UPDATE sum_step SET level = NULL" OF_LEVEL " AND until_ns > ?4 AND until_ns <= ?3",
               values);
    writer_run(writer,
               "UPDATE sum_level SET since_ns = iif(EXISTS (SELECT 1 FROM sum_step" OF_LEVEL
               " AND until_ns > ?3), max(since_ns, ?3), until_ns)" OF_LEVEL,
               values);
    history_forget(writer, recording_id);
}

void history_remove_all(struct writer *writer, int64_t recording_id)
{
    struct db_values id = DB_VALUES(db_integer(recording_id));
    writer_run(writer, "UPDATE sum_step SET level = NULL" LIVE_STEPS, id);
    writer_run(writer, "DELETE FROM sum_level WHERE recording_id = ?", id);
}

bool history_tidy(struct writer *writer, int64_t rows)
{
    /* ?1 is the step, and ?2 a number of rows. */
#define SOME_OF_DICTIONARY(table)                                                                 \
    "DELETE FROM " table " WHERE dictionary_id = ?3 AND id > (SELECT max(id) FROM " table         \
    " WHERE dictionary_id = ?3) - ?2 AND NOT EXISTS (SELECT 1 FROM sum_step WHERE dictionary_id " \
    "= ?3"                                                                                        \
    " AND id != ?1)"
    static const char *const steps[] = {
        "DELETE FROM sum_row WHERE (step_id, channel_id, node_id, task_id, cut) IN (SELECT step_id,"
        " channel_id, node_id, task_id, cut FROM sum_row WHERE step_id = ?1 LIMIT ?2)",
        SOME_OF_DICTIONARY("sum_node"),
        SOME_OF_DICTIONARY("sum_frame"),
        SOME_OF_DICTIONARY("sum_task"),
    };
    int64_t id = writer_get(writer, "SELECT id FROM sum_step WHERE level IS NULL", DB_NO_VALUES),
            dictionary_id = writer_get(writer, "SELECT dictionary_id FROM sum_step WHERE id = ?",
                                       DB_VALUES(db_integer(id)));
    for (size_t i = 0; id && i < LENGTH(steps) && rows > 0; i++)
        rows -= writer_run(writer, steps[i],
                           DB_VALUES(db_integer(id), db_integer(rows), db_integer(dictionary_id)));
    if (id && rows > 0)
        writer_run(writer, "DELETE FROM sum_step WHERE id = ?", DB_VALUES(db_integer(id)));
    return id;
}

void history_keep_losses(struct writer *writer, int64_t recording_id, int64_t until_ns)
{
    writer_run(
        writer,
        "INSERT INTO past_loss SELECT ?1, max(time_ns - time_ns % ?3, " SUM_REACH(
            "?1") "), reason,"
                  " unit, sum(count) FROM loss WHERE recording_id = ?1 AND time_ns < ?2"
                  " AND time_ns >= " SUM_REACH(
                      "?1") " GROUP BY 2, 3"
                            " ON CONFLICT DO UPDATE SET count = count + excluded.count",
        DB_VALUES(db_integer(recording_id), db_integer(until_ns), db_integer(sum_length(0))));
}

void history_forget(struct writer *writer, int64_t recording_id)
{
    static const char *const steps[] = {
        "DELETE FROM gap WHERE recording_id = ?1 AND start_ns < ?2 AND end_ns < ?2",
        "DELETE FROM burst WHERE recording_id = ?1 AND start_ns < ?2 AND end_ns < ?2",
        "DELETE FROM past_loss WHERE recording_id = ?1 AND time_ns < ?2",
        "DELETE FROM past_build WHERE recording_id = ?1 AND last_ns < ?2",
    };
    struct db_value id = db_integer(recording_id);
    int64_t earliest_ns = writer_get(writer,
                                     "SELECT min(expired_ns, coalesce(" SUM_REACH(
                                         "?1") ", expired_ns)) FROM recording WHERE id = ?1",
                                     DB_VALUES(id));
    for (size_t i = 0; i < LENGTH(steps); i++)
        writer_run(writer, steps[i], DB_VALUES(id, db_integer(earliest_ns)));
}

struct history_reach history_measure(struct writer *writer)
{
    struct error earlier = writer->error;
    writer->error.code = 0;
    struct history_reach reach = {
        {writer_get(writer,
                    "SELECT min(max(started_ns, coalesce(expired_ns, 0))) FROM recording"
                    " WHERE request NOT NULL AND samples AND state != 'deleting'",
                    DB_NO_VALUES)}};
    for (int level = 0; level < SUM_LEVELS; level++)
        reach.since_ns[1 + level] = writer_get(
            writer,
            "SELECT min(since_ns) FROM sum_level l CROSS JOIN recording r ON r.id = recording_id"
            " WHERE level = ? AND until_ns > since_ns AND request NOT NULL",
            DB_VALUES(db_integer(level)));
    writer->error = earlier;
    return reach;
}
