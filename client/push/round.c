#include "push/round.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "format/open.h"
#include "push/shipment.h"
#include "push/source.h"

static const int64_t check_interval = 10 * SECOND;

/* One shipment, all of it read in one transaction. */
struct step {
    struct pusher *pusher;
    struct query query;
    struct local local;
    struct progress *progress;
    struct progress before;
    struct shipment missed;
    bool has_more;
};

/* Returns 1 with the first recording from that id on, or 0. What users recorded for themselves
 * under allow_users stays on the host. So do the recordings of `top`, which last only while someone
 * looks, and repeat the work that others measure. */
#define NOT_TEMPORARY " AND json_extract(labels, '$.temporary') IS NOT 'top'"
static int find_local(sqlite3 *db, int64_t id, struct local *local, struct error *error)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(
        db,
        "SELECT key, id, started_ns, stopped_ns, updated_ns, expired_ns, samples, expired,"
        " lost, state, kind, expired_ns = updated_ns OR expired_ns IN (SELECT start_ns FROM gap"
        " WHERE recording_id = id AND reason = 'paused')"
        " FROM recording WHERE id >= ?1 AND state != 'deleting'" NOT_TEMPORARY
        " AND NOT is_confined UNION ALL SELECT key, recording_id, started_ns, stopped_ns,"
        " stopped_ns, stopped_ns, 0, expired, 0, 'expired', kind, 0 FROM departed"
        " WHERE recording_id >= ?1" NOT_TEMPORARY " ORDER BY 2 LIMIT 1",
        DB_VALUES(db_integer(id)), &row, error));
    int found = db_step(row, error);
    if (found <= 0)
        return found;
    int64_t at[9];
    for (int i = 0; i < (int)LENGTH(at); i++)
        at[i] = sqlite3_column_int64(row, i);
    *local = (struct local){at[0],
                            at[1],
                            at[2],
                            at[3],
                            at[4],
                            at[5],
                            at[6],
                            at[7],
                            at[8],
                            .is_running = strcmp(db_column_text(row, 9), "running") == 0,
                            .is_departed = strcmp(db_column_text(row, 9), "expired") == 0,
                            .is_counting = strcmp(db_column_text(row, 10), "stat") == 0,
                            .is_heir = sqlite3_column_int(row, 11)};
    return 1;
}

/* Counts that expire are not tallied as samples are, so only times can tell. */
static bool may_have_missed_counts(const struct local *local, const struct progress *progress)
{
    int64_t sent_ns = MAX(progress->place.counted_ns, progress->current_ns - SCHEMA_SETTLING_NS);
    return local->is_counting && !local->is_heir && progress->current_ns < local->updated_ns &&
           local->expired_ns > MAX(sent_ns, local->started_ns);
}

static void note_expiry(struct step *step)
{
    const struct local *local = &step->local;
    struct place *place = &step->progress->place;
    if (!local->expired_ns || local->expired_ns <= place->shipped_ns)
        return;
    int64_t unsettled = MAX(local->expired - place->accounted, 0);
    int64_t missed = unsettled - place->tail_samples;
    if (missed > 0 || may_have_missed_counts(local, step->progress)) {
        step->missed = (struct shipment){
            local->key, MAX(MAX(place->shipped_ns, place->counted_ns), local->started_ns),
            MIN(local->expired_ns, local->updated_ns), MAX(missed, 0)};
        shipment_add_expiry(&step->pusher->shipper, &step->missed);
        if (local->is_counting)
            place->counted_ns = local->expired_ns;
    }
    place->tail_samples = MAX(-missed, 0);
    place->accounted += unsettled;
}

static int take_revisions(struct step *step)
{
    struct place *place = &step->progress->place;
    if (place->redo_since_ns < place->redo_until_ns)
        return 0;
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(step->query.db,
                   "SELECT max(id), min(since_ns), max(until_ns) FROM revision"
                   " WHERE id > ? AND +recording_id = ?",
                   DB_VALUES(db_integer(place->revision), db_integer(step->local.id)), &row,
                   step->query.error));
    TRY(db_step(row, step->query.error));
    if (!sqlite3_column_int64(row, 0))
        return 0;
    place->revision = sqlite3_column_int64(row, 0);
    place->redo_since_ns = sqlite3_column_int64(row, 1);
    place->redo_until_ns = MIN(sqlite3_column_int64(row, 2), place->shipped_ns);
    place->tail_mark = place->tail_ns = 0;
    return 0;
}

/* Moves `since_ns` to the end of what fits. Returns the number of samples. */
static int read_span(struct step *step, int64_t *since_ns, int64_t until_ns)
{
    AUTO_FREE char *id = mem_printf("%" PRId64, step->local.id);
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter.recording = id;
    AUTO_PROFILE profile = {0};
    struct shipment shipment = {step->local.key, *since_ns, until_ns};
    TRY(selection_open(&profile.selection, &step->query, &filter));
    TRY(shipment_read(&step->pusher->shipper, &shipment, &profile));
    *since_ns = shipment.until_ns;
    step->has_more = shipment.until_ns < until_ns;
    step->pusher->samples += shipment.samples;
    return (int)shipment.samples;
}

/* Counted afresh, since late samples have joined those that were sent. */
static int count_unsettled(struct step *step, int64_t *samples)
{
    struct place *place = &step->progress->place;
    TRY(db_get_integer(step->query.db,
                       "SELECT count(*) FROM samples WHERE recording_id = ? AND time_ns >= ?",
                       DB_VALUES(db_integer(step->local.id), db_integer(place->shipped_ns)),
                       samples, step->query.error));
    place->accounted = step->local.samples + step->local.expired - *samples;
    return 0;
}

/* For a tail that is under way, in case the recording expires before its end is sent. */
static int count_tail(struct step *step)
{
    struct place *place = &step->progress->place;
    int64_t sent;
    TRY(db_get_integer(
        step->query.db,
        "SELECT count(*) FROM samples WHERE recording_id = ? AND time_ns >= ? AND time_ns < ?",
        DB_VALUES(db_integer(step->local.id), db_integer(place->shipped_ns),
                  db_integer(place->tail_ns)),
        &sent, step->query.error));
    place->tail_samples = MAX(place->tail_samples, sent);
    return 0;
}

static int note_last_count(struct step *step)
{
    return db_get_integer(
        step->query.db,
        "SELECT max((SELECT max(time_ns) + 1 FROM increment WHERE channel_id = c.id))"
        " FROM channel c WHERE recording_id = ?",
        DB_VALUES(db_integer(step->local.id)), &step->progress->place.counted_ns,
        step->query.error);
}

static int read_next(struct step *step)
{
    const struct local *local = &step->local;
    struct progress *progress = step->progress;
    struct place *place = &progress->place;
    int64_t now_ns = clock_unix(), settled_ns = local->updated_ns - SCHEMA_SETTLING_NS, unsettled;
    TRY(take_revisions(step));
    place->shipped_ns = MIN(place->shipped_ns, settled_ns); /* the clock may have been set back */
    if (place->redo_since_ns < place->redo_until_ns) {
        TRY(read_span(step, &place->redo_since_ns, place->redo_until_ns));
        step->has_more = true;
        return 0;
    }
    if (place->shipped_ns < settled_ns && !place->tail_ns) {
        int samples = read_span(step, &place->shipped_ns, settled_ns);
        TRY(samples);
        place->accounted += samples;
        place->tail_samples = MAX(place->tail_samples - samples, 0);
        progress->current_ns = place->shipped_ns;
        if (step->has_more)
            return 0;
    }
    TRY(count_unsettled(step, &unsettled));
    bool is_busy = local->is_running && now_ns - local->updated_ns < SCHEMA_SETTLING_NS;
    if (is_busy && !step->pusher->takes_tails && !place->tail_ns)
        return 0;
    if (!progress_is_complete(progress, local)) {
        /* A tail that takes several steps is whole only if nothing came in the meantime. */
        if (!place->tail_ns) {
            place->tail_ns = place->shipped_ns;
            place->tail_mark = -local_mark(local);
        }
        TRY(read_span(step, &place->tail_ns, INT64_MAX));
        if (step->has_more)
            return count_tail(step);
        place->tail_ns = 0;
        place->tail_mark = -place->tail_mark;
        place->tail_samples = unsettled;
        TRY(note_last_count(step));
    }
    progress->current_ns = MAX(now_ns, local->updated_ns);
    return 0;
}

static bool has_news(const struct step *step)
{
    return step->has_more || !step->before.is_stored || !step->pusher->has_done_a_round ||
           !step->local.stopped_ns ||
           memcmp(&step->before.place, &step->progress->place, sizeof(step->before.place)) != 0;
}

static void meet(struct step *step)
{
    struct place *place = &step->progress->place;
    if (step->pusher->resends && !step->local.is_departed) {
        place->redo_since_ns = place->tail_mark = 0;
        place->redo_until_ns = place->shipped_ns;
    }
    /* An earlier round's tail goes on only if the recording is as it was then. */
    if (place->tail_mark != -local_mark(&step->local))
        place->tail_ns = 0;
    place->source = step->pusher->source;
    /* A persistent recording keeps its start when it goes on in a new database, but not its rows.
     */
    if (!step->progress->is_stored && !step->local.expired && !step->local.is_departed)
        place->first_ns = step->local.expired_ns;
    step->progress->is_seen = true;
}

/* Returns 0 if there is no recording from that id on. */
static int prepare(struct step *step, int64_t id)
{
    struct pusher *pusher = step->pusher;
    int found = find_local(step->query.db, id, &step->local, step->query.error);
    if (found <= 0)
        return found;
    const struct local *local = &step->local;
    if (!map_get(&pusher->progress, local->key, 0))
        map_put_pointer(&pusher->progress, local->key, 0, NEW(struct progress));
    step->progress = map_get_pointer(&pusher->progress, local->key, 0);
    step->before = *step->progress;
    if (!step->progress->is_seen)
        meet(step);
    pusher->shipper.version = MAX(pusher->shipper.version + 1, clock_unix());
    note_expiry(step);
    if (local->is_departed) {
        /* A row that says it was complete has more to tell than the one that would replace it. */
        if (!step->missed.key && step->before.is_complete)
            return 1;
        step->progress->place.tail_mark = local_mark(local);
        step->progress->current_ns = local->stopped_ns;
    } else {
        TRY(read_next(step));
    }
    if (!has_news(step))
        return 1;
    pusher->stored_key = local->key;
    pusher->stored_version = pusher->shipper.version;
    TRY(progress_add_row(&pusher->shipper, step->query.db, local, step->progress, pusher->labels,
                         step->query.error));
    return 1;
}

static void log_expiry(const struct step *step)
{
    const struct shipment *missed = &step->missed;
    log_line("recording %" PRId64 ": %s%s from %s to %s expired before they were shipped; raise "
             "pmcd's max_size or max_age to outlast such an outage",
             step->local.id,
             missed->samples ? units_count((int64_t)missed->samples).text : "any counts",
             missed->samples ? " samples" : "", units_time(missed->since_ns).text,
             units_time(missed->until_ns).text);
}

/* Rows of recordings alone can wait for others, which saves an insert for each. */
static int send_if_due(struct step *step, struct error *error)
{
    enum { MANY_RECORDINGS = 1 << 20 };
    struct shipper *shipper = &step->pusher->shipper;
    bool is_due = shipper->rows[RECORDINGS].len > MANY_RECORDINGS;
    for (enum table table = 0; table < RECORDINGS; table++)
        is_due |= shipper->rows[table].len > 0;
    if (is_due)
        TRY(shipper_send(shipper, error));
    if (step->missed.key) {
        TRY(shipper_wait(shipper, error));
        log_expiry(step);
    }
    return 0;
}

/* Takes back a step that met damage, so that the other recordings can go on. */
static void give_up(struct step *step, struct error *damage)
{
    struct shipper *shipper = &step->pusher->shipper;
    error_set(damage, -DB_DAMAGED,
              "recording %" PRId64 " cannot be shipped, and is best deleted: %s", step->local.id,
              ERROR_TEXT(step->query.error));
    for (enum table table = 0; table < RECORDINGS; table++)
        buffer_free(&shipper->rows[table]);
    sent_forget(&shipper->sent);
    step->has_more = false;
    step->missed.key = 0;
}

/* At the start of a round, and now and then in a long one. */
static int check_if_due(struct pusher *pusher, struct error *error)
{
    if (pusher->checked_ns && clock_monotonic() - pusher->checked_ns < check_interval)
        return 0;
    TRY(shipper_wait(&pusher->shipper, error));
    TRY(sent_check(&pusher->shipper.sent, pusher->shipper.server, error));
    pusher->checked_ns = clock_monotonic();
    return 0;
}

static int close_unseen(struct pusher *pusher, sqlite3 *db, struct error *error)
{
    map_each(slot, &pusher->progress) {
        const struct progress *progress = slot->pointer;
        if (progress->is_seen || progress->is_complete)
            continue;
        int is_ours = source_had(pusher->source, db, progress, error);
        TRY(is_ours);
        if (is_ours)
            TRY(progress_close(&pusher->shipper, slot->a, progress, error));
    }
    return 0;
}

static int ship_all(struct pusher *pusher, void (*on_step)(const struct pusher *pusher),
                    struct error *error)
{
    /* Opened anew, as the daemon may have set a damaged file aside. */
    AUTO_DB *db = NULL;
    struct query_caller caller = {0};
    struct error damage = {0};
    TRY(format_open_file(pusher->db_path, &db, &caller.writer_is_gone, error));
    pusher->stored_version = pusher->checked_ns = 0;
    TRY(progress_fetch(&pusher->shipper, &pusher->progress, error));
    TRY(shipper_check_tables(&pusher->shipper, error));
    for (int64_t id = 0;;) {
        TRY(check_if_due(pusher, error));
        struct step step = {pusher, {db, &caller, NULL, error}};
        TRY(db_script(db, "BEGIN", error));
        int found = prepare(&step, id);
        /* Before sending, so that a slow server never holds up the daemon. */
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
        if (!found)
            break;
        if (found == -DB_DAMAGED && step.progress)
            give_up(&step, &damage);
        else
            TRY(found);
        TRY(send_if_due(&step, error));
        pusher->behind_ns = step.has_more ? step.progress->current_ns : 0;
        on_step(pusher);
        id = step.local.id + !step.has_more;
    }
    TRY(shipper_send(&pusher->shipper, error));
    TRY(shipper_wait(&pusher->shipper, error));
    if (pusher->stored_version)
        TRY(progress_confirm(&pusher->shipper, pusher->stored_key, pusher->stored_version, error));
    TRY(close_unseen(pusher, db, error));
    pusher->has_done_a_round = true;
    *error = damage;
    return damage.code;
}

int round_run(struct pusher *pusher, void (*on_step)(const struct pusher *pusher),
              struct error *error)
{
    int result = ship_all(pusher, on_step, error);
    if (result < 0) {
        shipper_forget(&pusher->shipper);
        clickhouse_reset(pusher->shipper.server);
    }
    progress_free(&pusher->progress);
    return result;
}
