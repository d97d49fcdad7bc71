/* The writer thread: commits, maintenance between them, and what to do when writing fails. */
#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "store/reserve.h"
#include "store/state.h"

static const int64_t commit_delay = 700 * MILLISECOND; /* after the first change */
static const int64_t name_timeout = 200 * MILLISECOND;
static const int64_t retry_delay = SECOND;
/* Whoever moves one of the files is likely to be moving the others. */
static const int64_t move_timeout = 200 * MILLISECOND;
enum { WAL_RESERVE = 1 << 20 };

struct row_ids store_row_ids(const struct store *store)
{
    return store->ids;
}

bool store_has_pending_names(const struct store *store)
{
    return store->has_pending_names;
}

const char *store_boot_id(const struct store *store)
{
    return store->writer.boot_id;
}

struct store_health store_health(struct store *store)
{
    pthread_mutex_lock(&store->health_lock);
    struct store_health health = store->health;
    pthread_mutex_unlock(&store->health_lock);
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        health.losses[loss] = store->writer.losses[loss];
    return health;
}

static void abandon_file(struct store *store, const struct error *damage)
{
    if (store->is_lost)
        return;
    store->is_lost = true;
    if (damage) {
        store->place->damage = *damage;
        sqlite3_db_config(store->writer.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    } else {
        log_line("%s was removed, renamed or replaced; the daemon begins anew with what is there",
                 store->place->path);
    }
    completion_post(store->lost);
}

/* Our descriptors still reach the old -wal and -shm, so nothing is lost and recordings go on. */
static void replace_missing_part(struct store *store)
{
    const char *part = store->is_lost ? NULL : store_file_missing_part(&store->file);
    if (!part) {
        store->missing_part.code = 0;
        return;
    }
    struct error error;
    writer_release(&store->writer);
    int result = store_file_reopen(&store->file, store->place, &error);
    store->writer.db = store->file.db;
    store->disk.wal_allowance = 0; /* so that the new connection is told it */
    store->reopened_at = clock_monotonic();
    store->missing_part.code = 0;
    if (result == 0) {
        log_line(
            "%s%s was removed, renamed or replaced; what it held is saved, and it is made anew",
            store->place->path, part);
        return;
    }
    error_set(&store->missing_part, result,
              "%s%s was removed, renamed or replaced, and cannot be made anew yet (%s)" CURE
              "end any reader of the database, and do not kill the daemon",
              store->place->path, part, ERROR_TEXT(&error));
    store->commit_due = store->commit_due ?: store->reopened_at;
}

void store_check_file(struct store *store, int result)
{
    if (store_file_is_gone(&store->file))
        abandon_file(store, NULL);
    else if (result == -DB_DAMAGED)
        abandon_file(store, &store->writer.error);
    if (result == -ENOSPC)
        disk_rewind_wal(&store->writer);
    replace_missing_part(store);
    disk_measure(&store->disk, &store->writer);
    disk_await_readers(&store->disk, &store->writer);
    store->file.wal_reserve = MIN(store->disk.wal_allowance, WAL_RESERVE);
    reserve_wal(store->file.watch.paths[WATCHED_DB], store->file.wal_reserve);
    struct history_reach reach = history_measure(&store->writer);
    pthread_mutex_lock(&store->health_lock);
    store->health.reach = reach;
    store->health.file_bytes = store->disk.files;
    store->health.free_bytes = store->disk.free;
    store->health.shortage.code = disk_check_reserve(&store->disk, &store->health.shortage);
    pthread_mutex_unlock(&store->health_lock);
}

int store_check_room(struct store *store, struct error *error)
{
    if (store->missing_part.code) {
        *error = store->missing_part;
        return error->code;
    }
    TRY(disk_check_wal(&store->disk, error));
    retention_consider(&store->retention, false);
    /* While rows are being removed, new ones take their pages. */
    bool is_making_room = store->retention.stage && store->disk.pages > store->disk.used;
    return is_making_room ? 0 : disk_check_reserve(&store->disk, error);
}

static void note_outcome(struct store *store, int result)
{
    if (result && !store->load.failing_since)
        log_line("cannot write (%s); will keep trying", ERROR_TEXT(&store->writer.error));
    if (!result && store->load.failing_since)
        log_line("writing works again");
    store->load.failing_since = result ? store->load.failing_since ?: clock_monotonic() : 0;
    pthread_mutex_lock(&store->health_lock);
    store->health.write_error = store->writer.error;
    pthread_mutex_unlock(&store->health_lock);
}

int store_check_quota(struct store *store, uint32_t uid, struct error *error)
{
    store->writer.error.code = 0;
    const char *sql =
        "SELECT sum(bytes) FROM recording WHERE is_confined AND coalesce(owner_uid = ?, 1)";
    uint64_t own = writer_get(&store->writer, sql, DB_VALUES(db_integer(uid)));
    uint64_t all = writer_get(&store->writer, sql, DB_VALUES(db_text(NULL)));
    if (store->writer.error.code)
        return fail(error, EIO,
                    "cannot tell how much of user_size is used (%s)" CURE
                    "have the database checked",
                    ERROR_TEXT(&store->writer.error));
    if (store->user_bytes && own >= store->user_bytes)
        return fail(error, EBUSY,
                    "your recordings take up the %s that user_size allows" CURE
                    "remove some with 'pmcctl delete'",
                    units_bytes(store->user_bytes).text);
    /* One person can have many uids, and must not push the machine's history out. */
    if (all >= store->disk.cap / 2)
        return fail(error, EBUSY,
                    "ordinary users' recordings take up half of the database's room, which is "
                    "their limit" CURE "remove some with 'pmcctl delete', or have max_size raised");
    return 0;
}

static void report_finished(struct sink *sink, bool incomplete)
{
    if (!sink->totals)
        return;
    TAKE(sink->totals)->incomplete = incomplete;
    completion_post(sink->done);
}

static bool has_ending(const struct store *store)
{
    vec_each(sink, &store->sinks)
        if (sink_is_ready_to_end(*sink) && (*sink)->totals)
            return true;
    return false;
}

static int write_sinks(struct store *store)
{
    if (store->load.failing_since)
        store_check_file(store, 0);
    /* A recording's end is a few seconds' rows at most, and worth a step over our own limits. */
    if (!has_ending(store) && !store->quitting)
        TRY(store_check_room(store, &store->writer.error));
    writer_begin(&store->writer);
    vec_each(sink, &store->sinks)
        if (sink_has_changes(*sink))
            sink_write(*sink);
    row_updates_write(&store->updates, &store->writer);
    return writer_commit(&store->writer);
}

/* After a failure everything stays pending, so nothing is lost until too much is waiting. */
static void commit(struct store *store)
{
    int result = write_sinks(store);
    note_outcome(store, result);
    store_check_file(store, result);
    retention_consider(&store->retention, false);
    if (result == 0) {
        store->maintenance_retry_at = 0;
        row_updates_clear(&store->updates);
    }
    store->commit_due = result || store->missing_part.code ? clock_monotonic() + retry_delay : 0;

    size_t kept = 0;
    vec_each(item, &store->sinks) {
        struct sink *sink = *item;
        bool ends = sink_is_ready_to_end(sink);
        if (result == 0) {
            store->load.waiting_bytes -= sink->bytes;
            sink_committed(sink);
            /* A check that fails is tried again after the next commit. */
            int quota = sink->is_confined
                            ? store_check_quota(store, sink->owner_uid, &(struct error){0})
                            : 0;
            if (quota != -EIO)
                sink->is_over_quota = quota < 0;
        }
        if (ends)
            report_finished(sink, result != 0);
        if (ends && result == 0)
            sink_free(sink);
        else
            store->sinks.at[kept++] = sink;
    }
    store->sinks.len = kept;
}

/* A commit takes room twice, in the WAL and in the file, so under a small cap each must be small.
 */
static int64_t fit_delay(const struct store *store, int64_t delay)
{
    enum { AMPLE_WAL = 4 << 20 };
    return delay * (int64_t)MIN(store->disk.wal_allowance, AMPLE_WAL) / AMPLE_WAL;
}

/* When to commit next, or 0. Names that are about to arrive are worth a short wait. */
static int64_t next_commit(struct store *store)
{
    if (has_ending(store))
        return DUE_NOW;
    bool changed = false, awaits_names = false;
    vec_each(sink, &store->sinks) {
        changed |= sink_has_changes(*sink);
        awaits_names |= sink_awaits_names(*sink);
    }
    if (changed && !store->commit_due)
        store->commit_due = clock_monotonic() + fit_delay(store, commit_delay);
    return store->commit_due && awaits_names ? store->commit_due + fit_delay(store, name_timeout)
                                             : store->commit_due;
}

/* If so, retention runs before the next commit. If it cannot keep pace, rows wait and are shed, and
 * the cap holds. */
static bool would_outgrow_cap(const struct store *store)
{
    const struct disk *disk = &store->disk;
    return store->retention.stage &&
           disk->used + disk->wal_allowance / 2 > MAX(disk->ceiling, disk_budget(disk));
}

void store_commit_now(struct store *store)
{
    /* A round that is under way may have passed its stages before the file was this large. */
    for (int round = 0; round < 2; round++) {
        retention_consider(&store->retention, false);
        while (!store->is_lost && would_outgrow_cap(store) && store_maintain(store) >= 0) {
        }
    }
    if (!store->is_lost)
        commit(store);
}

static void await_work(struct store *store, int64_t deadline)
{
    struct pollfd ready[] = {{mailbox_fd(store->writer.mailbox), POLLIN},
                             {store->file.watch.alarm, POLLIN},
                             {mailbox_fd(store->writer.answers), POLLIN}};
    poll(ready, LENGTH(ready), clock_timeout_ms(clock_earlier(deadline, store->file_check_due)));
    if (ready[1].revents) {
        file_watch_clear_alarm(&store->file.watch);
        store->file_check_due = store->file_check_due ?: clock_monotonic() + move_timeout;
    }
    if (store->file_check_due && clock_monotonic() >= store->file_check_due) {
        store->file_check_due = 0;
        store_check_file(store, 0);
    }
    if (ready[2].revents)
        mailbox_run(store->writer.answers);
    if (ready[0].revents)
        mailbox_run(store->writer.mailbox);
}

static void *serve(void *argument)
{
    struct store *store = argument;
    while (!store->quitting) {
        int64_t commit_at = next_commit(store), maintenance_at = store_next_maintenance(store),
                now = clock_monotonic();
        bool maintenance_goes_first = maintenance_at && maintenance_at <= now &&
                                      would_outgrow_cap(store) && !has_ending(store);
        if (commit_at && commit_at <= now && !maintenance_goes_first) {
            commit(store);
            continue;
        }
        if (maintenance_at && maintenance_at <= now)
            store_maintain(store);
        /* Readers come back once the rows that waited for them are stored. */
        if (store->load.waiting_bytes <= store->disk.cap / 32 || store->load.failing_since)
            wal_demand_withdraw(&store->disk.hold_back);
        await_work(store, clock_earlier(commit_at, maintenance_at));
    }
    if (store->sinks.len || store->updates.len)
        commit(store);
    return NULL;
}

static void free_store(struct store *store)
{
    vec_each(sink, &store->sinks)
        sink_free(*sink);
    vec_free(&store->sinks);
    row_updates_clear(&store->updates);
    retention_release(&store->retention);
    wal_demand_withdraw(&store->disk.hold_back);
    wal_demand_withdraw(&store->disk.end_old);
    writer_release(&store->writer);
    store_file_close(&store->file);
    mailbox_free(store->writer.mailbox);
    mailbox_free(store->writer.answers);
    free(store);
}
DEFINE_CLEANUP(struct store *, free_store)

struct message {
    struct store *store;
    struct retention_limits limits;
    uint64_t user_bytes;
    struct error damage;
};

static void configure(void *argument)
{
    AUTO_FREE struct message *message = argument;
    struct store *store = message->store;
    store->disk.limits = message->limits;
    store->user_bytes = message->user_bytes;
    store_check_file(store, 0);
    retention_consider(&store->retention, true);
}

static struct message *new_settings(struct store *store, const struct config *config)
{
    return mem_copy(&(struct message){store, config->retention, config->user_bytes},
                    sizeof(struct message));
}

void store_configure(struct store *store, const struct config *config)
{
    mailbox_post(store->writer.mailbox, configure, new_settings(store, config));
}

static void take_damage_report(void *argument)
{
    AUTO_FREE struct message *message = argument;
    struct store *store = message->store;
    store_check_file(store, 0);
    /* Without the right WAL a whole database looks damaged. True damage will be met again. */
    if (!store->reopened_at || clock_monotonic() - store->reopened_at > MINUTE)
        abandon_file(store, &message->damage);
}

void store_report_damage(struct store *store, const struct error *damage)
{
    mailbox_post(store->writer.mailbox, take_damage_report,
                 mem_copy(&(struct message){store, .damage = *damage}, sizeof(struct message)));
}

static int read_state(struct store *store)
{
    struct writer *writer = &store->writer;
    store->ids.segment = writer->next_id =
        writer_get(writer, "SELECT last_id FROM segment ORDER BY first_id DESC", DB_NO_VALUES) + 1;
    writer->last_module_id = writer_get(writer, "SELECT max(id) FROM module", DB_NO_VALUES);
    writer->last_set_id = writer_get(writer, "SELECT max(id) FROM mapping_set", DB_NO_VALUES);
    writer->last_process_id = store->ids.process =
        writer_get(writer, "SELECT max(id) FROM process", DB_NO_VALUES);
    store->ids.thread = writer_get(writer, "SELECT max(id) FROM thread", DB_NO_VALUES);
    store->ids.task = writer_get(writer, "SELECT max(id) FROM task", DB_NO_VALUES);
    store->has_pending_names =
        writer_get(writer, "SELECT 1 FROM segment WHERE pending_boot IS NOT NULL", DB_NO_VALUES);
    return writer->error.code;
}

static int try_open(struct store_place *place, struct store **store, struct error *error)
{
    CLEANUP(free_storep) struct store *made = NEW(struct store);
    pthread_mutex_init(&made->health_lock, NULL);
    made->place = place;
    TRY(store_file_open(&made->file, place, error));
    made->writer.db = made->file.db;
    made->writer.db_fd = made->file.lock;
    if (read_state(made) == -DB_DAMAGED)
        abandon_file(made, &made->writer.error);
    int failure = made->writer.error.code;
    if (failure < 0) {
        error_set(error, failure, "cannot read %s (%s)" CURE "check its disk", place->path,
                  ERROR_TEXT(&made->writer.error));
        return failure;
    }
    *store = TAKE(made);
    return 0;
}

int store_open(struct store_place *place, const struct config *config, struct inspector *names,
               struct completion lost, struct store **store, struct error *error)
{
    CLEANUP(free_storep) struct store *made = NULL;
    int result = try_open(place, &made, error);
    TRY(result == -DB_DAMAGED ? try_open(place, &made, error) : result);
    AUTO_BUFFER boot_id = {0};
    file_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id);
    text_copy(made->writer.boot_id, sizeof(made->writer.boot_id), buffer_text(&boot_id));
    made->writer.mailbox = mailbox_new();
    made->writer.answers = mailbox_new();
    made->writer.names = names;
    made->lost = lost;
    made->retention = (struct retention){
        &made->writer, &made->disk, &made->sinks, {&made->writer, &made->disk, &made->sinks}};
    made->has_deletions = true;
    /* On a full disk this waits, and the daemon answers meanwhile. */
    store_mark_interrupted(made);
    configure(new_settings(made, config));
    TRY(thread_start(&made->thread, "pmcd-write", serve, made, error));
    *store = TAKE(made);
    return 0;
}

static void quit(void *argument)
{
    ((struct store *)argument)->quitting = true;
}

int store_close(struct store *store)
{
    if (!store)
        return 0;
    mailbox_post(store->writer.mailbox, quit, store);
    pthread_join(store->thread, NULL);
    int result = store->sinks.len || store->updates.len ? -EIO : 0;
    if (store->sinks.len)
        log_line("the end of %zu recording(s) could not be written: %s", store->sinks.len,
                 ERROR_TEXT(&store->health.write_error));
    vec_each(update, &store->updates)
        log_line("recording %lld: could not write '%s'", (long long)update->recording_id,
                 update->text);
    if (store->is_lost)
        salvaged_recordings_save(&store->place->salvaged, store->writer.db);
    /* Under another name it would be without its WAL. */
    if (store->is_lost && !store->place->damage.code)
        disk_checkpoint(&store->writer);
    free_store(store);
    return result;
}
