#include "query/recordings.h"

#include "base/text.h"
#include "format/migration.h"
#include "query/rows.h"

/* With CALLER as the first three values. */
#define STATE "CASE WHEN state = 'running' AND ?1 THEN 'interrupted' ELSE state END AS state"
#define VISIBLE "(NOT ?3 OR id IN (SELECT id FROM recording WHERE is_confined AND owner_uid = ?2))"
#define CAPTURE "CASE WHEN kind = 'record' THEN coalesce(capture, 'perf') END"
#define CALLER(caller)                                               \
    db_integer((caller)->writer_is_gone), db_integer((caller)->uid), \
        db_integer((caller)->is_confined)

static char *keep(struct stored_recording *recording, sqlite3_stmt *row, int column)
{
    return (char *)intern_get(&recording->texts,
                              intern_clean(&recording->texts, db_column_text(row, column)));
}

static int read_lists(sqlite3 *db, struct stored_recording *recording, struct error *error)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(db,
                   "SELECT 1, event, id FROM channel WHERE recording_id = ?1 UNION ALL "
                   "SELECT 0, n.value, n.key FROM recording r, json_each(r.notices) n WHERE r.id = "
                   "?1 ORDER BY 3",
                   DB_VALUES(db_integer(recording->message.id)), &row, error));
    int found;
    while ((found = db_step(row, error)) > 0)
        vec_add(sqlite3_column_int(row, 0) ? &recording->events : &recording->notices,
                keep(recording, row, 1));
    recording->message.events = recording->events.at;
    recording->message.n_events = recording->events.len;
    recording->message.notices = recording->notices.at;
    recording->message.n_notices = recording->notices.len;
    return found;
}

int recordings_find(sqlite3 *db, const char *reference, const struct query_caller *caller,
                    struct stored_recording *found, struct error *error)
{
    AUTO_STATEMENT *row = NULL;
    TRY(format_prepare(
        db,
        "SELECT id, name, target, " STATE ", started_ns, stopped_ns, samples, lost, truncated,"
        " tracking, end_reason, kind, stack_bytes, request IS NOT NULL, expired_ns, updated_ns,"
        " " CAPTURE " FROM recording"
        " WHERE state != 'deleting' AND " VISIBLE " AND (?4 = '' OR id = ?4 OR name = ?4)"
        /* Another user's choice of a name must not hide a trusted one's. */
        " ORDER BY name IS ?4 DESC, owner_uid = ?2 DESC, is_confined, id DESC LIMIT 1",
        DB_VALUES(CALLER(caller), db_text(reference)), &row, error));
    int exists = db_step(row, error);
    TRY(exists);
    if (!exists && *reference)
        return fail(error, ENOENT, "there is no recording '%s'" CURE "'pmcctl list' shows them all",
                    reference);
    if (!exists)
        return fail(error, ENOENT,
                    "there are no recordings yet" CURE "make one with 'pmcctl record'");

    Pmcd__Recording *message = &found->message;
    pmcd__recording__init(message);
    message->id = sqlite3_column_int64(row, 0);
    message->name = keep(found, row, 1);
    message->target = keep(found, row, 2);
    message->state = keep(found, row, 3);
    message->started_ns = sqlite3_column_int64(row, 4);
    message->stopped_ns = sqlite3_column_int64(row, 5);
    message->samples = sqlite3_column_int64(row, 6);
    message->lost = sqlite3_column_int64(row, 7);
    message->truncated = sqlite3_column_int64(row, 8);
    message->tracking = keep(found, row, 9);
    message->end_reason = keep(found, row, 10);
    message->kind = keep(found, row, 11);
    message->stack_bytes = sqlite3_column_int(row, 12);
    message->persistent = sqlite3_column_int(row, 13);
    message->expired_ns = sqlite3_column_int64(row, 14);
    found->updated_ns = sqlite3_column_int64(row, 15);
    message->capture = keep(found, row, 16);
    return read_lists(db, found, error);
}

void stored_recording_release(struct stored_recording *recording)
{
    intern_free(&recording->texts);
    vec_free(&recording->events);
    vec_free(&recording->notices);
}

int recordings_list(const struct query *query)
{
    AUTO_STATEMENT *rows = NULL;
    TRY(format_prepare(
        query->db,
        "SELECT id, name, kind, " STATE ", target, events, owner_uid, started_ns, stopped_ns,"
        " samples, lost, truncated, tracking, end_reason, labels, persistent, expired, expired_ns,"
        /* An older format's view lacks it. */
        " (SELECT " CAPTURE " FROM recording WHERE id = listed.id) AS capture"
        " FROM recordings listed WHERE " VISIBLE " ORDER BY id",
        DB_VALUES(CALLER(query->caller)), &rows, query->error));
    return rows_send_statement(query, rows);
}
