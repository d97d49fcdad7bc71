#include "store/sum_schedule.h"

#include "store/history.h"
#include "store/summing.h"

/* Until when a recording has all its samples, if they come as late as `delay_ns`. */
static int64_t horizon_of(const struct sum_schedule *schedule, int64_t recording_id,
                          int64_t delay_ns)
{
    struct db_values id = DB_VALUES(db_integer(recording_id));
    const struct sink *sink = sink_find(schedule->sinks, recording_id);
    if (!sink)
        return writer_get(
            schedule->writer,
            "SELECT 1 + max(updated_ns, coalesce(stopped_ns, 0), coalesce((SELECT max((SELECT "
            "max(time_ns)"
            " FROM sample WHERE channel_id = c.id)) FROM channel c WHERE recording_id = ?1), 0))"
            " FROM recording WHERE id = ?1",
            id);
    /* A wait is stored when it ends. */
    bool has_waits =
        writer_get(schedule->writer,
                   "SELECT 1 FROM channel WHERE recording_id = ? AND event IN " HISTORY_WAITS, id);
    return MIN(sink_committed_until(sink), clock_unix()) - delay_ns -
           (has_waits ? SCHEMA_LONGEST_WAIT_NS : 0);
}

/* Returns 1, or a failure. */
static int advance(struct sum_schedule *schedule, int64_t recording_id, int level, int64_t limit_ns)
{
    writer_begin(schedule->writer);
    summing_advance(schedule->writer, &(struct summing){recording_id, level, limit_ns,
                                                        schedule->disk->limits.history_age_ns,
                                                        schedule->oldest_ns, schedule->disk->cap});
    return writer_commit(schedule->writer) ?: 1;
}

void sum_schedule_consider(struct sum_schedule *schedule)
{
    const int64_t delay_ns = 2 * SCHEMA_SETTLING_NS;
    vec_each(sink, schedule->sinks)
        if ((*sink)->is_persistent && !schedule->due)
            schedule->due =
                clock_monotonic() + sum_length(0) - (clock_unix() - delay_ns) % sum_length(0);
}

int sum_schedule_catch_up(struct sum_schedule *schedule)
{
    struct writer *writer = schedule->writer;
    for (int64_t id = 0;
         (id = writer_get(writer,
                          "SELECT min(id) FROM recording WHERE id > ? AND request NOT NULL"
                          " AND kind = 'record' AND state != 'deleting' AND NOT is_confined",
                          DB_VALUES(db_integer(id))));) {
        int64_t limit_ns = horizon_of(schedule, id, SCHEMA_SETTLING_NS),
                started_ns = writer_get(writer, "SELECT started_ns FROM recording WHERE id = ?",
                                        DB_VALUES(db_integer(id)));
        for (int level = 0; level < SUM_LEVELS && !writer->error.code; level++) {
            int64_t until_ns = history_summed_until(writer, id, level);
            limit_ns -= limit_ns % sum_length(level);
            if (limit_ns > MAX(until_ns ?: started_ns, schedule->oldest_ns))
                return advance(schedule, id, level, limit_ns);
            limit_ns = until_ns;
        }
    }
    schedule->due = writer->error.code ? schedule->due : 0;
    return writer->error.code;
}

bool sum_schedule_applies(const struct sum_schedule *schedule, int64_t recording_id, bool by_age)
{
    const struct retention_limits *limits = &schedule->disk->limits;
    if (by_age && limits->history_age_ns && limits->history_age_ns <= limits->max_age_ns)
        return false;
    /* For room, those that were made by hand go only once all sums have. */
    return writer_get(schedule->writer,
                      "SELECT kind = 'record' AND NOT is_confined AND (? OR request NOT NULL)"
                      " FROM recording WHERE id = ?",
                      DB_VALUES(db_integer(by_age), db_integer(recording_id)));
}

int sum_schedule_prepare_trim(struct sum_schedule *schedule, int64_t recording_id,
                              int64_t *limit_ns, bool *is_last)
{
    struct writer *writer = schedule->writer;
    int64_t wanted_ns = MIN(*limit_ns, horizon_of(schedule, recording_id, SINK_IN_FLIGHT_NS)),
            until_ns = history_summed_until(writer, recording_id, 0),
            reached_ns = writer_get(
                writer, "SELECT coalesce(expired_ns, started_ns) FROM recording WHERE id = ?",
                DB_VALUES(db_integer(recording_id)));
    TRY(writer->error.code);
    if (until_ns <= reached_ns && wanted_ns > reached_ns)
        return advance(schedule, recording_id, 0, wanted_ns);
    *is_last = until_ns >= wanted_ns || wanted_ns <= reached_ns ||
               /* The present moves on, and is not worth a step for each moment of it. */
               (sink_find(schedule->sinks, recording_id) && wanted_ns - until_ns < SECOND);
    *limit_ns = MIN(wanted_ns, until_ns);
    return 0;
}

int64_t sum_schedule_find_expired(const struct sum_schedule *schedule, int64_t now_ns)
{
    static const struct {
        int level;
        bool is_burst;
    } order[] = {{0}, {0, true}, {1}, {2}};
    int64_t history_age_ns = schedule->disk->limits.history_age_ns, id = 0;
    for (size_t i = 0; i < LENGTH(order) && !id; i++) {
        int64_t age_ns = history_age_of(order[i].level + order[i].is_burst, history_age_ns);
        /* By its start, so that nothing is kept for longer than it may be. */
        id = writer_get(
            schedule->writer,
            "SELECT s.id FROM sum_level l CROSS JOIN sum_step s ON s.id = (SELECT id FROM sum_step"
            " WHERE level = ?1 AND recording_id = l.recording_id AND is_burst = ?2"
            " ORDER BY until_ns LIMIT 1) WHERE l.level = ?1 AND s.since_ns < ?3"
            " ORDER BY s.since_ns LIMIT 1",
            DB_VALUES(db_integer(order[i].level), db_integer(order[i].is_burst),
                      db_integer(now_ns ? now_ns - age_ns : INT64_MAX)));
    }
    return id;
}

int sum_schedule_prepare_expiry(struct sum_schedule *schedule, int64_t step_id)
{
    struct writer *writer = schedule->writer;
#define OF_STEP(column)                                                \
    writer_get(writer, "SELECT " column " FROM sum_step WHERE id = ?", \
               DB_VALUES(db_integer(step_id)))
    int64_t id = OF_STEP("recording_id"), until_ns = OF_STEP("until_ns");
    int level = (int)OF_STEP("level");
    bool is_wanted = level + 1 < SUM_LEVELS && OF_STEP("since_ns") >= schedule->oldest_ns &&
                     history_summed_until(writer, id, level + 1) < until_ns;
    TRY(writer->error.code);
    return is_wanted ? advance(schedule, id, level + 1, history_summed_until(writer, id, level))
                     : 0;
}
