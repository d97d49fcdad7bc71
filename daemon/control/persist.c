#include "control/persist.h"

#include "base/log.h"
#include "base/text.h"
#include "control/lifecycle.h"
#include "format/open.h"

static void resume(struct daemon *daemon, sqlite3_stmt *row)
{
    const uint8_t *bytes = sqlite3_column_blob(row, 0);
    Pmcd__Start *request = pmcd__start__unpack(NULL, sqlite3_column_bytes(row, 0), bytes);
    if (!request) {
        log_line("recording %lld cannot resume, since its row is damaged; start it anew",
                 sqlite3_column_int64(row, 1));
        return;
    }
    struct recording *recording =
        recording_new(daemon, request, (struct user){sqlite3_column_int64(row, 2), USER_NOBODY});
    request->persist = true;
    recording->totals.recording_id = sqlite3_column_int64(row, 1);
    recording->target = text_clean(db_column_text(row, 3));
    recording->started_ns = sqlite3_column_int64(row, 4);
    recording->stopped_ns = sqlite3_column_int64(row, 5);
    recording->totals.samples = sqlite3_column_int64(row, 6);
    recording->totals.lost = sqlite3_column_int64(row, 7);
    lifecycle_resume(recording);
}

static int load(struct daemon *daemon, struct error *error)
{
    AUTO_DB *db = NULL;
    AUTO_STATEMENT *row = NULL;
    TRY(format_open_reader(daemon->db_path, &db, error));
    TRY(db_prepare(db,
                   "SELECT request, id, owner_uid, target, started_ns, updated_ns, samples, lost "
                   "FROM recording"
                   " WHERE request IS NOT NULL AND state IN ('running', 'paused')",
                   DB_NO_VALUES, &row, error));
    int found;
    while ((found = db_step(row, error)) > 0)
        resume(daemon, row);
    return found;
}

void persist_load(struct daemon *daemon)
{
    struct error error;
    if (load(daemon, &error) < 0)
        log_line("cannot resume the persistent recordings: %s", ERROR_TEXT(&error));
}
