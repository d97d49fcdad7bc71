#include "query/guard.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "base/units.h"
#include "db/wal_demand.h"

static const int64_t look_interval = 20 * MILLISECOND;

struct guard {
    const struct query *query; /* the caller's own */
    const char *db_path;
    int64_t deadline, unread_deadline; /* or 0 */
    _Atomic int64_t next_look_ns;      /* for WAL_END_OLD, which spares a young transaction */
    atomic_bool gave_way;
    bool has_sent, has_watchdog;

    /* While a reply is sent from within a transaction, the connection belongs to the watchdog. */
    pthread_t watchdog;
    pthread_mutex_t lock;
    pthread_cond_t has_ended;
    bool is_sending, is_over, timed_out, lay_unread;
    struct error watchdog_error;
};

static void await_writer(struct guard *guard)
{
    int64_t end = clock_monotonic() + WAL_LONGEST_WAIT;
    while (wal_demand_is_raised(guard->db_path, WAL_HOLD_BACK) && clock_monotonic() < end)
        usleep(look_interval / MICROSECOND);
}

static void begin_grace(struct guard *guard)
{
    guard->next_look_ns = clock_monotonic() + WAL_READER_GRACE;
}

static bool must_give_way(struct guard *guard)
{
    int64_t now = clock_monotonic();
    if (now >= guard->next_look_ns) {
        guard->next_look_ns = now + look_interval;
        if (wal_demand_is_raised(guard->db_path, WAL_END_OLD))
            guard->gave_way = true;
    }
    return guard->gave_way;
}

static bool is_cancelled(void *context)
{
    struct guard *guard = context;
    const struct query_caller *caller = guard->query->caller;
    return (caller->is_cancelled && caller->is_cancelled(caller->context)) || must_give_way(guard);
}

static void end_transaction(sqlite3 *db)
{
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(db, each));)
        sqlite3_reset(each);
    if (!sqlite3_get_autocommit(db))
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
}

static void *watch(void *argument)
{
    struct guard *guard = argument;
    pthread_mutex_lock(&guard->lock);
    while (!guard->is_over) {
        int64_t now = clock_monotonic();
        if (guard->is_sending) {
            guard->timed_out = guard->deadline && now > guard->deadline;
            guard->lay_unread = guard->unread_deadline && now > guard->unread_deadline;
        }
        if (guard->timed_out || guard->lay_unread || (guard->is_sending && must_give_way(guard))) {
            end_transaction(guard->query->db);
            break;
        }
        struct timespec until = clock_deadline(now + 5 * look_interval);
        pthread_cond_clockwait(&guard->has_ended, &guard->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&guard->lock);
    return NULL;
}

static void set_sending(struct guard *guard, bool is_sending)
{
    pthread_mutex_lock(&guard->lock);
    guard->is_sending = is_sending;
    pthread_mutex_unlock(&guard->lock);
}

static void stop_watchdog(struct guard *guard)
{
    pthread_mutex_lock(&guard->lock);
    guard->is_over = true;
    pthread_cond_signal(&guard->has_ended);
    pthread_mutex_unlock(&guard->lock);
    pthread_join(guard->watchdog, NULL);
}

static int send_in_transaction(struct guard *guard, const Pmcd__Reply *reply)
{
    if (!guard->has_watchdog) {
        int64_t timeout = guard->query->caller->unread_ns;
        guard->unread_deadline = timeout ? clock_monotonic() + timeout : 0;
        TRY(thread_start(&guard->watchdog, "pmcd-guard", watch, guard, &guard->watchdog_error));
        guard->has_watchdog = true;
    }
    set_sending(guard, true);
    int result = reply_send(guard->query->sink, reply);
    set_sending(guard, false);
    return sqlite3_txn_state(guard->query->db, NULL) == SQLITE_TXN_NONE ? -ECANCELED : result;
}

static int send_reply(void *context, const Pmcd__Reply *reply)
{
    struct guard *guard = context;
    guard->has_sent = true;
    if (sqlite3_txn_state(guard->query->db, NULL) != SQLITE_TXN_NONE)
        return send_in_transaction(guard, reply);
    TRY(reply_send(guard->query->sink, reply));
    /* The other side of the comparison is read next. */
    if (reply->kind_case == PMCD__REPLY__KIND_BASE_SUMMARY)
        await_writer(guard);
    begin_grace(guard);
    return 0;
}

static int attempt(struct guard *guard, const Pmcd__Request *request, guard_body *body)
{
    const struct query *query = guard->query;
    struct query_caller caller = *query->caller;
    caller.is_cancelled = is_cancelled;
    caller.context = guard;
    await_writer(guard);
    begin_grace(guard);
    guard->gave_way = false;
    guard->deadline = caller.statement_ns ? clock_monotonic() + caller.statement_ns : 0;
    query_watch(query->db, &caller);
    int result = body(
        &(struct query){query->db, &caller, &(struct reply_sink){send_reply, guard}, query->error},
        request);
    sqlite3_progress_handler(query->db, 0, NULL, NULL);
    return result;
}

int guard_run(const struct query *query, const Pmcd__Request *request, guard_body *body)
{
    struct guard guard = {query, sqlite3_db_filename(query->db, "main"),
                          .lock = PTHREAD_MUTEX_INITIALIZER, .has_ended = PTHREAD_COND_INITIALIZER};
    int result = attempt(&guard, request, body);
    /* The WAL is empty again, so this one has the most time that any can have. */
    if (result < 0 && guard.gave_way && !guard.has_sent)
        result = attempt(&guard, request, body);
    if (guard.has_watchdog)
        stop_watchdog(&guard);
    if (result >= 0)
        return result;
    if (guard.watchdog_error.code) {
        *query->error = guard.watchdog_error;
        return result;
    }
    if (guard.timed_out)
        return fail(query->error, EBUSY,
                    "the query ran for more than %s (query_time), with the time that its reply lay "
                    "unread" CURE "narrow it, or write it to a file",
                    units_duration(query->caller->statement_ns).text);
    if (guard.lay_unread)
        return fail(query->error, EBUSY,
                    "the reply was read too slowly, which holds up the database" CURE
                    "read it at once");
    if (guard.gave_way)
        return fail(query->error, EBUSY,
                    "the query was ended so that no samples are lost: the WAL is full, and cannot "
                    "be reused during a long read" CURE
                    "narrow it, raise max_size, or read a copy of the database");
    return result;
}
