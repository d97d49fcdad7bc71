#include "web/metrics.h"

#include "base/text.h"
#include "web/response.h"

/* Recordings that have ended stay for an hour, so that their last values are scraped. */
#define RECENT                                                                                     \
    "FROM recording r WHERE state != 'deleting' AND coalesce(stopped_ns, 1 << 62) > (unixepoch() " \
    "- 3600) * 1000000000"
#define OF_RECENT(table) "FROM (SELECT * " RECENT ") r JOIN " table " t ON t.recording_id = r.id"
#define WHICH "r.id AS recording, coalesce(r.name, '') AS name"
#define STATE "iif(state = 'running' AND ?1, 'interrupted', state)"

/* The first column is the value, and the others are labels. ?1 says that the writer is gone. */
static const struct metric {
    const char *name, *type, *help, *sql;
} metrics[] = {
    {"pmcd_up", "gauge", "Whether a daemon has the database open.", "SELECT NOT ?1"},
    {"pmcd_store_bytes", "gauge", "The size of the database with its WAL.", "SELECT ?2"},
    {"pmcd_recordings", "gauge", "Recordings in the database.",
     "SELECT count(*), " STATE " AS state FROM recording WHERE state != 'deleting' GROUP BY 2"},
    {"pmcd_recording_running", "gauge", "Whether the recording is measuring.",
     "SELECT " STATE " = 'running', " WHICH " " RECENT},
    {"pmcd_recording_last_write_timestamp_seconds", "gauge", "When it last stored anything.",
     "SELECT updated_ns / 1e9, " WHICH " " RECENT},
    {"pmcd_samples_total", "counter", "Samples stored, those that have expired included.",
     "SELECT samples + expired, " WHICH " " RECENT},
    {"pmcd_samples_lost_total", "counter", "Samples that were taken and not stored.",
     "SELECT lost + expired_lost, " WHICH " " RECENT},
    {"pmcd_stored_samples", "gauge", "Samples in the database.",
     "SELECT samples, " WHICH " " RECENT},
    {"pmcd_stored_truncated_samples", "gauge", "Of those, the ones whose stack is cut.",
     "SELECT truncated, " WHICH " " RECENT},
    {"pmcd_stored_losses", "gauge", "Losses within the stored time.",
     "SELECT sum(count), " WHICH ", reason, unit " OF_RECENT("loss") " GROUP BY r.id, reason"},
    {"pmcd_events_total", "counter",
     "What a counter has counted, or the summed weights of samples.",
     "SELECT total, " WHICH ", event " OF_RECENT("channel") " WHERE unit != 'nanoseconds'"},
    {"pmcd_event_seconds_total", "counter", "The same, for events that measure time.",
     "SELECT total / 1e9, " WHICH ", event " OF_RECENT("channel") " WHERE unit = 'nanoseconds'"},
};

static void add_sample(struct buffer *out, const char *name, sqlite3_stmt *row)
{
    buffer_add_text(out, name);
    int width = sqlite3_column_count(row);
    for (int i = 1; i < width; i++) {
        AUTO_FREE char *value = text_clean(db_column_text(row, i));
        buffer_printf(out, "%c%s=\"", i == 1 ? '{' : ',', sqlite3_column_name(row, i));
        for (const char *at = value; *at; at++)
            buffer_printf(out, "%s%c", *at == '\\' || *at == '"' ? "\\" : "", *at);
        buffer_add_text(out, i + 1 < width ? "\"" : "\"}");
    }
    buffer_printf(out, " %.17g\n", sqlite3_column_double(row, 0));
}

int metrics_serve(struct call *call, struct response *response)
{
    (void)call;
    const struct query *query = &response->query;
    query_watch(query->db, query->caller);
    int64_t bytes = (int64_t)db_file_bytes(sqlite3_db_filename(query->db, "main"));
    for (const struct metric *metric = metrics; metric < metrics + LENGTH(metrics); metric++) {
        AUTO_STATEMENT *row = NULL;
        TRY(db_prepare(query->db, metric->sql,
                       DB_VALUES(db_integer(query->caller->writer_is_gone), db_integer(bytes)),
                       &row, query->error));
        buffer_printf(&response->body->pending, "# HELP %s %s\n# TYPE %s %s\n", metric->name,
                      metric->help, metric->name, metric->type);
        int found;
        while ((found = db_step(row, query->error)) > 0)
            add_sample(&response->body->pending, metric->name, row);
        TRY(found);
    }
    return 0;
}
