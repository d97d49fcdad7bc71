#include "store/retention.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "store/purge.h"
#include "store/revision.h"
#include "store/trim.h"

enum { LARGEST_MARGIN = 32 << 20 };
static const int64_t log_interval = MINUTE;
static const int64_t in_flight = 2 * SECOND; /* a sample's way from the kernel to the writer */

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
    retention->has_removed = false;
    buffer_truncate(&retention->exhausted, 0);
}

static void begin_round(struct retention *retention, int stage)
{
    retention->now_ns = clock_unix();
    enter(retention, stage);
}

static void plan_age_check(struct retention *retention)
{
    int64_t age = retention->disk->limits.max_age_ns;
    retention->next_age_check = clock_monotonic() + (age ? MIN(MAX(age / 64, SECOND), HOUR) : HOUR);
}

void retention_consider(struct retention *retention, bool limits_changed)
{
    const struct disk *disk = retention->disk;
    if (limits_changed)
        retention->next_age_check = DUE_NOW;
    else if (!retention->next_age_check)
        plan_age_check(retention);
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
    removal->samples = removal->counts = 0;
}

/* At the cap something goes all the time, so each recording's are added up for a while. */
static void log_removals(struct retention *retention)
{
    int64_t now = clock_monotonic();
    size_t kept = 0;
    vec_each(removal, &retention->removals) {
        if (now >= removal->next_log && (removal->samples || removal->counts)) {
            log_removal(removal);
            removal->next_log = now + log_interval;
        }
        if (now < removal->next_log)
            retention->removals.at[kept++] = *removal;
    }
    retention->removals.len = kept;
}

static void note_removal(struct retention *retention, int64_t recording_id, struct trimmed done,
                         bool is_whole)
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
    removal->samples += done.samples;
    removal->counts += done.counts;
    removal->until_ns = MIN(done.until_ns, retention->now_ns);
    if (!is_whole)
        return;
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
    trim.limit_ns = MIN(trim.limit_ns, committed_until - in_flight);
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
        " ORDER BY coalesce(expired_ns, started_ns) LIMIT 1",
        DB_VALUES(
            db_integer(by_age ? retention->now_ns - retention->disk->limits.max_age_ns : INT64_MAX),
            by_age ? db_text(NULL) : db_integer(retention->stage == STAGE_PERSISTENT),
            db_text(buffer_text(&retention->exhausted))));
}

static int trim_oldest(struct retention *retention, int64_t id)
{
    struct writer *writer = retention->writer;
    writer_begin(writer);
    struct trim trim = plan_trim(retention, id);
    struct trimmed done = trim_advance(writer, &trim);
    bool is_whole = writer_run(writer,
                               "UPDATE recording SET state = 'deleting' WHERE id = ? AND "
                               "stopped_ns < expired_ns AND NOT samples",
                               DB_VALUES(db_integer(id)));
    if (is_whole)
        revision_note_departure(writer, id);
    TRY(writer_commit(writer));
    if (!done.until_ns || done.until_ns == trim.limit_ns)
        buffer_printf(&retention->exhausted, ",%" PRId64, id);
    retention->trimmed_id = is_whole ? 0 : id;
    retention->has_removed = true;
    if (done.until_ns || is_whole)
        note_removal(retention, id, done, is_whole);
    struct sink *sink = sink_find(retention->sinks, id);
    if (sink && sink->totals) {
        sink->totals->samples -= done.samples;
        sink->totals->lost -= done.lost;
        sink->totals->truncated -= done.truncated;
    }
    return 0;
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
    if (retention->stage == STAGE_AGE)
        return true;
    /* Once begun, it goes on a little further, so that it need not begin again at once. */
    return disk->used > high_mark(disk, retention->stage == STAGE_PERSISTENT) -
                            (retention->has_removed ? margin(disk) : 0);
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
    if (retention->stage == STAGE_SHRINK)
        return shrink(retention);
    if (retention->stage) {
        int64_t id = wants_more(retention) ? find_oldest(retention) : 0;
        TRY(writer->error.code);
        if (id)
            return trim_oldest(retention, id);
        enter(retention, (int)retention->stage + 1);
    } else if (retention->next_age_check && clock_monotonic() >= retention->next_age_check) {
        bool by_age = trusts_clock(retention) && retention->disk->limits.max_age_ns;
        begin_round(retention, by_age ? STAGE_AGE : STAGE_PERSISTENT);
        plan_age_check(retention);
        if (!writer_get(writer, "SELECT 1 FROM recording", DB_NO_VALUES) && !writer->error.code)
            retention->next_age_check = 0;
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
    int64_t due = retention->stage ? DUE_NOW : retention->next_age_check;
    vec_each(removal, &retention->removals)
        if (removal->samples || removal->counts)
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
