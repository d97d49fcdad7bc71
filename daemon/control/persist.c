#include "control/persist.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "format/open.h"

static const struct timeval retry_delay = {.tv_sec = 2};

static void store_end(void *argument)
{
    struct recording *recording = argument;
    struct error error;
    recording->totals.incomplete =
        store_note_pause(recording->daemon->store, recording->totals.recording_id,
                         recording->final_reason, true, &error) < 0 ||
        recording->totals.incomplete;
}

static void on_ended(void *argument)
{
    recording_conclude(argument);
}

static void on_due(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct recording *recording = argument;
    struct daemon *daemon = recording->daemon;
    int64_t duration = recording->request->duration_ns;
    if (!recording->final_reason && duration &&
        clock_unix() - recording->started_ns >= duration - MILLISECOND)
        recording->final_reason = "its duration passed";
    struct error error;
    if (recording->final_reason) {
        daemon_run_job(daemon, store_end, on_ended, recording);
    } else if (daemon->is_ending) {
        recording_free(recording);
        daemon_check_end(daemon);
    } else if (recording_launch(recording, &error) < 0) {
        persist_pause(recording, ERROR_TEXT(&error));
    }
}

static void rest(struct recording *recording, bool briefly)
{
    if (!recording->resume_timer)
        recording->resume_timer = evtimer_new(recording->daemon->base, on_due, recording);
    bool is_wanted = briefly || recording->final_reason || recording->daemon->is_ending;
    evtimer_add(recording->resume_timer, is_wanted ? &(struct timeval){0} : &retry_delay);
}

static void store_pause(void *argument)
{
    struct recording *recording = argument;
    struct error ignored; /* status tells it all the same */
    store_note_pause(recording->daemon->store, recording->totals.recording_id,
                     recording->pause.text, false, &ignored);
}

static void on_noted(void *argument)
{
    rest(argument, false);
}

void persist_pause(struct recording *recording, const char *reason)
{
    bool was_running = !recording->is_paused;
    AUTO_FREE char *text = text_clean(reason);
    bool is_news =
        was_running || strncmp(text, recording->pause.text, sizeof(recording->pause.text) - 1) != 0;
    recording->is_paused = true;
    recording->totals.incomplete = was_running && recording->totals.incomplete;
    text_copy(recording->pause.text, sizeof(recording->pause.text), text);
    if (is_news && !recording->final_reason)
        log_line("recording %" PRId64 " is paused: %s", recording->totals.recording_id, text);
    if (is_news && !was_running)
        daemon_run_job(recording->daemon, store_pause, on_noted, recording);
    else
        rest(recording, was_running && recording->request->duration_ns);
}

void persist_wake(struct recording *recording)
{
    if (recording->resume_timer && evtimer_pending(recording->resume_timer, NULL))
        rest(recording, true);
}

static void take_on(struct daemon *daemon, sqlite3_stmt *row)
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
    request->persist = recording->has_started = recording->is_paused = true;
    recording->totals.recording_id = sqlite3_column_int64(row, 1);
    recording->target = text_clean(db_column_text(row, 3));
    recording->started_ns = sqlite3_column_int64(row, 4);
    recording->stopped_ns = sqlite3_column_int64(row, 5);
    recording->totals.samples = sqlite3_column_int64(row, 6);
    recording->totals.lost = sqlite3_column_int64(row, 7);
    text_copy(recording->pause.text, sizeof(recording->pause.text), "the daemon is starting");
    rest(recording, true);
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
        take_on(daemon, row);
    return found;
}

void persist_load(struct daemon *daemon)
{
    struct error error;
    if (load(daemon, &error) < 0)
        log_line("cannot resume the persistent recordings: %s", ERROR_TEXT(&error));
}
