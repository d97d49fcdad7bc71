#include "store/retention.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "store/history.h"
#include "store/purge.h"
#include "store/revision.h"
#include "store/trim.h"

enum { LARGEST_MARGIN = 32 << 20 };
static const int64_t log_interval = MINUTE;

static uint64_t margin(const struct disk *disk)
{
    return MIN(disk->cap / 32, LARGEST_MARGIN);
}

/* Persistent recordings have a lower mark, so they are used up before the others are touched. */
static uint64_t high_mark(const struct disk *disk, bool of_persistent)
{
    return disk_budget(disk) - (of_persistent ? 3 : 1) * margin(disk);
}

static bool has_spare_pages(const struct disk *disk)
{
    return disk->pages > disk->used &&
           (disk->pages > disk_budget(disk) || disk->used < disk->pages / 4 * 3);
}

static void enter(struct retention *retention, int stage)
{
    retention->stage = stage;
    retention->has_removed = retention->cannot_sum = false;
    buffer_truncate(&retention->exhausted, 0);
}

static void begin_round(struct retention *retention, int stage)
{
    retention->now_ns = clock_unix();
    enter(retention, stage);
}

static void plan_age_check(struct retention *retention)
{
    const struct retention_limits *limits = &retention->disk->limits;
    int64_t age = clock_earlier(limits->max_age_ns, limits->history_age_ns);
    retention->next_age_check = clock_monotonic() + (age ? MIN(MAX(age / 64, SECOND), HOUR) : HOUR);
}

void retention_consider(struct retention *retention, bool limits_changed)
{
    const struct disk *disk = retention->disk;
    if (limits_changed)
        retention->next_age_check = retention->sums.due = DUE_NOW;
    else if (!retention->next_age_check)
        plan_age_check(retention);
    sum_schedule_consider(&retention->sums);
    if (!retention->stage &&
        (disk->used > high_mark(disk, true) || disk->pages > disk_budget(disk)))
        begin_round(retention, STAGE_PERSISTENT);
}

/* A clock that is wrongly set years ahead, and soon corrected, must not cost the history. */
static bool trusts_clock(struct retention *retention)
{
    int64_t uptime = clock_read(CLOCK_BOOTTIME), offset = clock_unix() - uptime;
    if (retention->clock_offset && offset - retention->clock_offset > MINUTE) {
        log_line("the clock was set forward by %s; nothing expires by age for an hour",
                 units_duration(offset - retention->clock_offset).text);
        retention->distrusts_clock_until = uptime + HOUR;
    }
    retention->clock_offset = offset;
    return uptime >= retention->distrusts_clock_until;
}

static const char *reason_of(const struct retention *retention)
{
    const struct disk *disk = retention->disk;
    return retention->stage == STAGE_AGE         ? "of max_age"
           : retention->stage == STAGE_OLD_SUMS  ? "of history_age"
           : disk->cap == disk->limits.max_bytes ? "of max_size"
                                                 : "of min_free";
}

static void log_removal(struct removal *removal)
{
    if (removal->samples || removal->counts)
        log_line("recording %" PRId64 ": removed %" PRId64 " %s from before %s, because %s",
                 removal->recording_id, removal->samples ?: removal->counts,
                 removal->samples ? "samples" : "counts", units_time(removal->until_ns).text,
                 removal->reason);
    if (removal->sums_since_ns)
        log_line("recording %" PRId64 ": removed some sums from before %s, because %s",
                 removal->recording_id, units_time(removal->sums_since_ns).text, removal->reason);
    removal->samples = removal->counts = removal->sums_since_ns = 0;
}

static bool is_unlogged(const struct removal *removal)
{
    return removal->samples || removal->counts || removal->sums_since_ns;
}

/* At the cap something goes all the time, so each recording's are added up for a while. */
static void log_removals(struct retention *retention)
{
    int64_t now = clock_monotonic();
    size_t kept = 0;
    vec_each(removal, &retention->removals) {
        if (now >= removal->next_log && is_unlogged(removal)) {
            log_removal(removal);
            removal->next_log = now + log_interval;
        }
        if (now < removal->next_log)
            retention->removals.at[kept++] = *removal;
    }
    retention->removals.len = kept;
}

static struct removal *removal_of(struct retention *retention, int64_t recording_id)
{
    struct removal *removal = NULL;
    vec_each(known, &retention->removals)
        removal = known->recording_id == recording_id ? known : removal;
    if (!removal) {
        vec_add(&retention->removals, {.recording_id = recording_id});
        removal = vec_last(&retention->removals);
    }
    if (removal->reason != reason_of(retention))
        log_removal(removal);
    removal->reason = reason_of(retention);
    return removal;
}

/* Within a transaction. Returns whether nothing is left of the recording, which then goes. */
static bool end_if_empty(struct writer *writer, int64_t id)
{
    bool is_empty =
        writer_run(writer,
                   "UPDATE recording SET state = 'deleting' WHERE id = ?1 AND"
                   " stopped_ns < expired_ns AND NOT samples AND NOT EXISTS (SELECT 1 FROM"
                   " sum_step WHERE level IN (0, 1, 2) AND recording_id = ?1)",
                   DB_VALUES(db_integer(id)));
    if (is_empty)
        revision_note_departure(writer, id);
    return is_empty;
}

static void log_end(struct retention *retention, int64_t recording_id)
{
    struct removal *removal = removal_of(retention, recording_id);
    log_removal(removal);
    log_line("recording %" PRId64 ": removed, because %s", recording_id, removal->reason);
}

static struct trim plan_trim(const struct retention *retention, int64_t recording_id)
{
    struct trim trim = {recording_id, INT64_MAX, INT64_MAX, retention->writer->step_rows};
    const struct sink *sink = sink_find(retention->sinks, recording_id);
    if (retention->stage == STAGE_AGE)
        trim.limit_ns = retention->now_ns - retention->disk->limits.max_age_ns;
    else if (sink ||
             writer_get(retention->writer, "SELECT state = 'paused' FROM recording WHERE id = ?",
                        DB_VALUES(db_integer(recording_id))))
        trim.limit_ns = retention->now_ns;
    if (!sink)
        return trim;
    int64_t committed_until = MIN(sink_committed_until(sink), retention->now_ns);
    trim.limit_ns = MIN(trim.limit_ns, committed_until - SINK_IN_FLIGHT_NS);
    trim.open_segment = sink->segments.len ? sink->segments.at[0]->first_id : INT64_MAX;
    return trim;
}

static int64_t find_oldest(struct retention *retention)
{
    bool by_age = retention->stage == STAGE_AGE;
    return writer_get(
        retention->writer,
        "SELECT id FROM recording WHERE state != 'deleting' AND coalesce(expired_ns, started_ns) < "
        "?1"
        " AND coalesce((request IS NOT NULL) = ?2, 1) AND id NOT IN (SELECT value FROM "
        "json_each('[0' || ?3 || ']'))"
        " AND (samples OR NOT coalesce(stopped_ns < expired_ns, 0))" /* or only sums are left */
        " ORDER BY coalesce(expired_ns, started_ns) LIMIT 1",
        DB_VALUES(
            db_integer(by_age ? retention->now_ns - retention->disk->limits.max_age_ns : INT64_MAX),
            by_age ? db_text(NULL) : db_integer(retention->stage == STAGE_PERSISTENT),
            db_text(buffer_text(&retention->exhausted))));
}

/* Summing takes room before it gives any, so on a full disk things must go without it. */
static int note_summing(struct retention *retention, int result)
{
    retention->has_tidy_sums = false;
    if (result != -ENOSPC)
        return MIN(result, 0);
    retention->cannot_sum = true;
    return disk_rewind_wal(retention->writer) ? 0 : result;
}

static int trim_oldest(struct retention *retention, int64_t id)
{
    struct writer *writer = retention->writer;
    struct trim trim = plan_trim(retention, id);
    bool is_summed = sum_schedule_applies(&retention->sums, id, retention->stage == STAGE_AGE),
         is_last = true;
    int result = is_summed && !retention->cannot_sum
                     ? sum_schedule_prepare_trim(&retention->sums, id, &trim.limit_ns, &is_last)
                     : writer->error.code;
    if (result)
        return note_summing(retention, result);
    writer_begin(writer);
    if (retention->stage == STAGE_BY_HAND)
        history_remove_all(writer, id);
    struct trimmed done = trim_advance(writer, &trim);
    if (is_summed)
        history_note_skipped(writer, id, MIN(done.until_ns, retention->now_ns));
    bool is_whole = end_if_empty(writer, id);
    if (!is_whole &&
        writer_get(writer,
                   "SELECT stopped_ns < expired_ns AND NOT samples FROM recording WHERE id = ?",
                   DB_VALUES(db_integer(id))))
        trim_close_lives(writer, id, 1);
    TRY(writer_commit(writer));
    if (!done.until_ns || (done.until_ns == trim.limit_ns && is_last))
        buffer_printf(&retention->exhausted, ",%" PRId64, id);
    retention->trimmed_id = is_whole ? 0 : id;
    retention->has_removed = true;
    if (done.until_ns) {
        struct removal *removal = removal_of(retention, id);
        removal->samples += done.samples;
        removal->counts += done.counts;
        removal->until_ns = MIN(done.until_ns, retention->now_ns);
    }
    if (is_whole)
        log_end(retention, id);
    struct sink *sink = sink_find(retention->sinks, id);
    if (sink && sink->totals) {
        sink->totals->samples -= done.samples;
        sink->totals->lost -= done.lost;
        sink->totals->truncated -= done.truncated;
    }
    return 0;
}

static int expire_sums(struct retention *retention, int64_t step_id)
{
    struct writer *writer = retention->writer;
    int result = retention->cannot_sum ? 0 : sum_schedule_prepare_expiry(&retention->sums, step_id);
    if (result)
        return note_summing(retention, result);
    struct db_values step = DB_VALUES(db_integer(step_id));
    writer_begin(writer);
    int64_t id = writer_get(writer, "SELECT recording_id FROM sum_step WHERE id = ?", step),
            until_ns = writer_get(writer, "SELECT until_ns FROM sum_step WHERE id = ?", step);
    history_expire_step(writer, step_id);
    bool is_whole = end_if_empty(writer, id);
    TRY(writer_commit(writer));
    retention->has_removed = true;
    retention->has_tidy_sums = false;
    /* Fine sums go by age all the time, and coarser ones stay in their place. */
    if (retention->stage == STAGE_SUMS)
        removal_of(retention, id)->sums_since_ns = until_ns;
    if (is_whole)
        log_end(retention, id);
    return 0;
}

static int tidy_sums(struct retention *retention)
{
    struct writer *writer = retention->writer;
    retention->has_tidy_sums =
        !writer_get(writer, "SELECT 1 FROM sum_step WHERE level IS NULL", DB_NO_VALUES);
    if (retention->has_tidy_sums)
        return writer->error.code;
    writer_begin(writer);
    history_tidy(writer, writer->step_rows);
    return writer_commit(writer);
}

static int tidy(struct retention *retention)
{
    writer_begin(retention->writer);
    struct trim trim = plan_trim(retention, retention->trimmed_id);
    bool found_some = trim_tidy(retention->writer, &trim);
    TRY(writer_commit(retention->writer));
    if (!found_some)
        retention->trimmed_id = 0;
    return 0;
}

static int shrink(struct retention *retention)
{
    writer_begin(retention->writer);
    bool has_shrunk = has_spare_pages(retention->disk) && purge_free_pages(retention->writer);
    TRY(writer_commit(retention->writer));
    if (!has_shrunk && retention->has_shrunk)
        disk_checkpoint(retention->writer);
    if (!(retention->has_shrunk = has_shrunk))
        enter(retention, STAGE_NONE);
    return 0;
}

static bool wants_more(const struct retention *retention)
{
    const struct disk *disk = retention->disk;
    if (retention->stage <= STAGE_OLD_SUMS)
        return true;
    /* Once begun, it goes on a little further, so that it need not begin again at once. */
    return disk->used > high_mark(disk, retention->stage != STAGE_BY_HAND) -
                            (retention->has_removed ? margin(disk) : 0);
}

static int remove_oldest(struct retention *retention)
{
    bool is_of_sums = retention->stage == STAGE_OLD_SUMS || retention->stage == STAGE_SUMS;
    int64_t id =
        !wants_more(retention) ? 0
        : !is_of_sums
            ? find_oldest(retention)
            : sum_schedule_find_expired(&retention->sums,
                                        retention->stage == STAGE_SUMS ? 0 : retention->now_ns);
    TRY(retention->writer->error.code);
    if (id)
        return (is_of_sums ? expire_sums : trim_oldest)(retention, id);
    enter(retention, (int)retention->stage + 1);
    return 0;
}

static void check_ages(struct retention *retention)
{
    const struct retention_limits *limits = &retention->disk->limits;
    bool by_age = trusts_clock(retention);
    begin_round(retention, !by_age              ? STAGE_PERSISTENT
                           : limits->max_age_ns ? STAGE_AGE
                                                : STAGE_OLD_SUMS);
    retention->sums.oldest_ns =
        by_age && limits->history_age_ns ? retention->now_ns - limits->history_age_ns : 0;
    plan_age_check(retention);
    struct writer *writer = retention->writer;
    if (!writer_get(writer, "SELECT 1 FROM recording", DB_NO_VALUES) && !writer->error.code)
        retention->next_age_check = 0;
}

static int take_step(struct retention *retention)
{
    struct writer *writer = retention->writer;
    /* Under overload the last stage may never come, and the file must not stay beyond the cap. */
    const struct disk *disk = retention->disk;
    if (retention->stage && retention->stage != STAGE_SHRINK && disk->pages > disk_budget(disk) &&
        disk->used < disk_budget(disk)) {
        writer_begin(writer);
        bool has_shrunk = purge_free_pages(writer);
        TRY(writer_commit(writer));
        if (has_shrunk)
            return 0;
    }
    if (retention->trimmed_id)
        return tidy(retention);
    if (!retention->has_tidy_sums)
        return tidy_sums(retention);
    if (retention->stage)
        return (retention->stage == STAGE_SHRINK ? shrink : remove_oldest)(retention);
    int64_t now = clock_monotonic();
    if (retention->next_age_check && now >= retention->next_age_check) {
        check_ages(retention);
    } else if (retention->sums.due && now >= retention->sums.due) {
        int result = sum_schedule_catch_up(&retention->sums);
        retention->has_tidy_sums = false;
        /* Room is made first, and the next commit brings summing back. */
        if (result == -ENOSPC)
            retention->sums.due = 0;
        if (result > 0)
            retention_consider(retention, false);
        return result == -ENOSPC ? 0 : MIN(result, 0);
    }
    return writer->error.code;
}

int retention_step(struct retention *retention)
{
    retention->writer->error.code = 0;
    int result = take_step(retention);
    if (!retention->stage || result < 0)
        log_removals(retention);
    return result;
}

int64_t retention_next_step(const struct retention *retention)
{
    int64_t due = retention->stage || !retention->has_tidy_sums
                      ? DUE_NOW
                      : clock_earlier(retention->next_age_check, retention->sums.due);
    vec_each(removal, &retention->removals)
        if (is_unlogged(removal))
            due = MIN(due ?: INT64_MAX, MAX(removal->next_log, DUE_NOW));
    return due;
}

void retention_release(struct retention *retention)
{
    vec_each(removal, &retention->removals)
        log_removal(removal);
    vec_free(&retention->removals);
    buffer_free(&retention->exhausted);
}
