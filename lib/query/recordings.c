#include "query/recordings.h"

#include "base/text.h"
#include "format/migration.h"
#include "format/schema.h"
#include "format/sums.h"
#include "query/rows.h"

/* With CALLER as the first three values. */
#define STATE "CASE WHEN state = 'running' AND ?1 THEN 'interrupted' ELSE state END AS state"
#define VISIBLE "(NOT ?3 OR id IN (SELECT id FROM recording WHERE is_confined AND owner_uid = ?2))"
#define CAPTURE "CASE WHEN kind = 'record' THEN coalesce(capture, 'perf') END"
#define CALLER(caller)                                               \
    db_integer((caller)->writer_is_gone), db_integer((caller)->uid), \
        db_integer((caller)->is_confined)

/* With the labels' text and their count as the next two. */
#define LABELLED                                              \
    "(NOT ?5 OR ?5 = (SELECT count(*) FROM json_each(labels)" \
    " WHERE instr(?4, char(10) || key || '=' || value || char(10))))"

/* Each stands once, between newlines, which clean text lacks. */
struct labels {
    struct buffer text;
    int64_t count;
};

static void labels_release(struct labels *labels)
{
    buffer_free(&labels->text);
}

static struct labels labels_of(const Pmcd__Filter *filter)
{
    struct labels labels = {0};
    AUTO_INTERN distinct = {0};
    for (size_t i = 0; filter && i < filter->n_labels; i++)
        intern_clean(&distinct, filter->labels[i]);
    vec_each(label, &distinct.items)
        buffer_printf(&labels.text, "\n%s\n", label->bytes);
    labels.count = (int64_t)distinct.items.len;
    return labels;
}

/* They are searched for each label of each recording, in steps that no time limit can end. */
static int check_labels(const struct labels *labels, struct error *error)
{
    enum { MOST_BYTES = 8 << 10 };
    return labels->text.len > MOST_BYTES
               ? fail(error, EINVAL,
                      "the labels to look for are longer than 8 KiB" CURE "name fewer")
               : 0;
}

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
    while ((found = db_step(row, error)) > 0) {
        char *text = keep(recording, row, 1);
        if (!sqlite3_column_int(row, 0))
            vec_add(&recording->notices, text);
        else if (!schema_is_detail(text))
            vec_add(&recording->events, text);
        else if (text_equal(text, SCHEMA_WAKERS))
            recording->message.has_wakers = true;
    }
    recording->message.events = recording->events.at;
    recording->message.n_events = recording->events.len;
    recording->message.notices = recording->notices.at;
    recording->message.n_notices = recording->notices.len;
    return found;
}

static void take_exit_code(Pmcd__Recording *message, sqlite3_stmt *row, int column)
{
    message->exit_code = sqlite3_column_int(row, column);
    if (sqlite3_column_type(row, column) != SQLITE_NULL)
        message->command_case = PMCD__RECORDING__COMMAND_EXIT_CODE;
}

/* In format 1, and where no client waited for it, only the command's last image has it. */
static int find_exit_code(sqlite3 *db, Pmcd__Recording *message, struct error *error)
{
    if (message->command_case || !message->stopped_ns || !text_starts(message->target, "command"))
        return 0;
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(
        db,
        "SELECT exit_code FROM process WHERE recording_id = ?1 AND pid = (SELECT pid FROM"
        " process WHERE recording_id = ?1 AND parent_id IS NULL ORDER BY id) ORDER BY id DESC",
        DB_VALUES(db_integer(message->id)), &row, error));
    TRY(db_step(row, error));
    take_exit_code(message, row, 0);
    return 0;
}

static int find(sqlite3 *db, const char *reference, const struct labels *labels,
                const struct query_caller *caller, struct stored_recording *found,
                struct error *error)
{
    AUTO_STATEMENT *row = NULL;
    TRY(format_prepare(
        db,
        "SELECT id, name, target, " STATE ", started_ns, stopped_ns, samples, lost, truncated,"
        " tracking, end_reason, kind, stack_bytes, request IS NOT NULL, expired_ns, updated_ns,"
        " " CAPTURE ", exit_code, " SUM_REACH(
            "recording.id") " FROM recording"
                            " WHERE state != 'deleting' AND " VISIBLE " AND " LABELLED
                            " AND (?6 = '' OR id = ?6 OR name = ?6)"
                            /* Another user's choice of a name must not hide a trusted one's. */
                            " ORDER BY name IS ?6 DESC, owner_uid = ?2 DESC, is_confined, id DESC "
                            "LIMIT 1",
        DB_VALUES(CALLER(caller), db_text(labels->text.at), db_integer(labels->count),
                  db_text(reference)),
        &row, error));
    int exists = db_step(row, error);
    TRY(exists);
    if (!exists && labels->count)
        return fail(error, ENOENT,
                    "there is no recording%s%s%s with those labels" CURE
                    "'pmcctl list' shows them all",
                    *reference ? " '" : "", reference, *reference ? "'" : "");
    if (!exists && *reference)
        return fail(error, ENOENT, "there is no recording '%s'" CURE "%s", reference,
                    text_ends(reference, ".db") ? "name a file with --db"
                                                : "'pmcctl list' shows them all");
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
    take_exit_code(message, row, 17);
    message->history_ns = sqlite3_column_int64(row, 18);
    TRY(find_exit_code(db, message, error));
    return read_lists(db, found, error);
}

int recordings_find(sqlite3 *db, const char *reference, const struct query_caller *caller,
                    struct stored_recording *found, struct error *error)
{
    return find(db, reference, &(struct labels){0}, caller, found, error);
}

int recordings_choose(const struct query *query, const Pmcd__Filter *filter,
                      struct stored_recording *found)
{
    CLEANUP(labels_release) struct labels labels = labels_of(filter);
    TRY(check_labels(&labels, query->error));
    return find(query->db, filter->recording, &labels, query->caller, found, query->error);
}

void stored_recording_release(struct stored_recording *recording)
{
    intern_free(&recording->texts);
    vec_free(&recording->events);
    vec_free(&recording->notices);
}

int recordings_list(const struct query *query, const Pmcd__Filter *filter)
{
    CLEANUP(labels_release) struct labels labels = labels_of(filter);
    TRY(check_labels(&labels, query->error));
    AUTO_STATEMENT *rows = NULL;
    TRY(format_prepare(
        query->db,
        "SELECT id, name, kind, " STATE ", target, events, owner_uid, started_ns, stopped_ns,"
        " samples, lost, truncated, tracking, end_reason, labels, persistent, expired, expired_ns,"
        /* An older format's view lacks it. */
        " (SELECT " CAPTURE " FROM recording WHERE id = listed.id) AS capture,"
        " (SELECT updated_ns FROM recording WHERE id = listed.id) AS updated_ns,"
        " EXISTS (SELECT 1 FROM channel WHERE recording_id = listed.id AND event = '" SCHEMA_WAKERS
        "') AS has_wakers, " SUM_REACH("listed.id") " AS history_ns"
                                                    " FROM recordings listed WHERE " VISIBLE
                                                    " AND " LABELLED " ORDER BY id",
        DB_VALUES(CALLER(query->caller), db_text(labels.text.at), db_integer(labels.count)), &rows,
        query->error));
    return rows_send_statement(query, rows);
}
