#include "control/resolve.h"

#include "query/recordings.h"
#include "query/rows.h"
#include "store/resolve.h"

struct reply {
    const struct query_caller *caller;
    struct rows_writer *rows;
};

static bool is_cancelled(void *context)
{
    const struct query_caller *caller = ((struct reply *)context)->caller;
    return caller->is_cancelled(caller->context);
}

static int add_row(void *context, const struct resolved_file *file)
{
    struct rows_writer *rows = ((struct reply *)context)->rows;
    rows_add_text(rows, file->path);
    rows_add_text(rows, file->build_id);
    rows_add_text(rows, file->outcome);
    rows_add_integer(rows, file->addresses);
    rows_add_integer(rows, file->improved);
    rows_add_text(rows, file->missing_id);
    return rows_end_row(rows);
}

int resolve_serve(const struct query *query, struct store *store, struct user caller,
                  const Pmcd__Resolve *request)
{
    CLEANUP(stored_recording_release) struct stored_recording recording = {0};
    TRY(recordings_find(query->db, request->recording, query->caller, &recording, query->error));
    TRY(query_send(query, WIRE_REPLY(RECORDING, recording, &recording.message)));
    AUTO_ROWS rows;
    TRY(rows_begin(&rows, query, "path build_id outcome addresses improved missing_id"));
    struct reply reply = {query->caller, &rows};
    struct resolver resolver = {store, query->db, query->error, is_cancelled, add_row, &reply};
    struct given_files given = {request->debug_files, request->n_debug_files, caller};
    TRY(resolve_recording(&resolver, recording.message.id, query->caller->is_confined, &given));
    return rows_end(&rows);
}
