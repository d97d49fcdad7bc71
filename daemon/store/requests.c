/* The calls that other threads have the writer make. */
#include "base/clock.h"
#include "store/state.h"

/* The arguments and results of a call on the writer thread. */
struct store_request {
    struct store *store;
    struct sink *sink;
    struct batch *batch;
    const struct recording_info *info;
    struct store_totals *totals;
    int64_t recording_id, stopped_ns;
    const char *reason;
    struct row_update update;
    bool has_begun;
    void (*work)(struct writer *writer, void *argument);
    void *argument;
    struct completion done;
    struct error *error;
    int result;
};

static void post(struct sink *sink, mailbox_call *call, struct store_request request)
{
    request.sink = sink;
    mailbox_post(sink->store->writer.mailbox, call, mem_copy(&request, sizeof(request)));
}

static int admit(struct store *store, const struct recording_info *info, struct error *error)
{
    if (store->load.failing_since)
        store_commit_now(store);
    if (store->load.failing_since) {
        *error = store->health.write_error;
        return error_prefix(error, "cannot store a new recording: ");
    }
    if (store->has_interrupted_recordings)
        store_mark_interrupted(store);
    if (store->has_interrupted_recordings)
        *error = store->writer.error;
    store_check_file(store, 0);
    if (store->has_interrupted_recordings || store_check_room(store, error) < 0)
        return error_prefix(error, "cannot store a new recording: ");
    if (sink_find(&store->sinks, info->resumed_id))
        return fail(error, EBUSY,
                    "its last samples are not stored yet" CURE "check the database's disk");
    return info->is_confined ? store_check_quota(store, info->owner_uid, error) : 0;
}

static void begin(void *argument)
{
    struct store_request *request = argument;
    struct store *store = request->store;
    struct writer *writer = &store->writer;
    if ((request->result = admit(store, request->info, request->error)) < 0)
        return;
    writer_begin(writer);
    /* Those of a recording's earlier run must not come after its resumption. */
    row_updates_write(&store->updates, writer);
    struct sink *sink = sink_new(writer, request->info);
    struct db_values id = DB_VALUES(db_integer(sink->recording_id));
    struct store_totals *totals = request->totals;
    if (request->info->resumed_id) {
        totals->samples = writer_get(writer, "SELECT samples FROM recording WHERE id = ?", id);
        totals->lost = writer_get(writer, "SELECT lost FROM recording WHERE id = ?", id);
        totals->truncated = writer_get(writer, "SELECT truncated FROM recording WHERE id = ?", id);
    }
    if (writer_commit(writer) < 0) {
        sink_free(sink);
        request->result =
            fail(request->error, -writer->error.code, "cannot store a new recording (%s)" CURE "%s",
                 ERROR_TEXT(&writer->error),
                 writer->error.code == -ENOMEM ? "give pmcd more memory (MemoryMax=, ulimit -v)"
                                               : "check the database's disk");
        store_check_file(store, request->result);
        return;
    }
    row_updates_clear(&store->updates);
    sink->store = store;
    sink->totals = totals;
    if (!request->info->resumed_id)
        totals->recording_id = sink->recording_id;
    vec_add(&store->sinks, sink);
    request->sink = sink;
}

int store_begin(struct store *store, const struct recording_info *info, struct store_totals *totals,
                struct sink **sink, struct error *error)
{
    struct store_request request = {.store = store, .info = info, .totals = totals, .error = error};
    mailbox_post_and_wait(store->writer.mailbox, begin, &request);
    if (request.result == 0)
        *sink = request.sink;
    return request.result;
}

static uint64_t backlog(const struct store *store)
{
    uint64_t bytes = 0;
    vec_each(sink, &store->sinks) {
        bytes += (*sink)->bytes;
        vec_each(segment, &(*sink)->segments)
            bytes += (*segment)->callers.len;
    }
    return bytes;
}

static void take_part(struct sink *sink, struct batch *batch)
{
    struct store *store = sink->store;
    /* A writer that fell behind finds many batches at once, which as one commit would pass the cap.
     */
    if (backlog(store) > store->disk.cap / 64 && !store->load.failing_since) {
        mailbox_run(store->writer.answers);
        store_commit_now(store);
    }
    struct writer_load held = {store->disk.cap, backlog(store),
                               .open_segments = sink->segments.len};
    vec_each(segment, &sink->segments)
        held.open_segment_bytes += (*segment)->bytes;
    shedding_before_take(&store->load, held, batch);
    size_t before = sink->bytes;
    sink_take(sink, batch);
    store->load.waiting_bytes += sink->bytes - before;
}

static void take(void *argument)
{
    enum { STORED_BYTES_PER_FRAME = 8 }; /* at most, if no stack repeats */
    AUTO_FREE struct store_request *request = argument;
    struct sink *sink = request->sink;
    struct store *store = sink->store;
    size_t bytes = batch_bytes(request->batch);
    bool commit_now = request->batch->commit_now;
    /* After a stall one batch has seconds of samples, which a small cap has no room for at once. */
    batch_list parts = {0};
    batch_split(request->batch, store->disk.cap / 64 / STORED_BYTES_PER_FRAME, &parts);
    vec_each(part, &parts)
        take_part(sink, *part);
    vec_free(&parts);
    sink->unread_batches--;
    store->load.waiting_bytes -= bytes;
    store->load.has_backlog = backlog(store) > store->disk.cap / 32;
    if (commit_now && !store->load.failing_since)
        store->commit_due = clock_monotonic();
}

bool store_submit(struct sink *sink, struct batch *batch)
{
    struct store *store = sink->store;
    bool has_room = !shedding_before_submit(&store->load, batch);
    store->load.waiting_bytes += batch_bytes(batch);
    sink->unread_batches++;
    post(sink, take, (struct store_request){.batch = batch});
    return has_room;
}

bool store_is_over_quota(const struct sink *sink)
{
    return sink->is_over_quota;
}

static void finish(void *argument)
{
    AUTO_FREE struct store_request *request = argument;
    request->sink->end_reason = request->reason;
    request->sink->stopped_ns = request->stopped_ns;
    request->sink->done = request->done;
    sink_close(request->sink);
}

void store_finish(struct sink *sink, int64_t stopped_ns, const char *reason, struct completion done)
{
    post(sink, finish,
         (struct store_request){.stopped_ns = stopped_ns, .reason = reason, .done = done});
}

static void transact(void *argument)
{
    struct store_request *request = argument;
    struct writer *writer = &request->store->writer;
    writer_begin(writer);
    request->work(writer, request->argument);
    if ((request->result = writer_commit(writer)) < 0)
        *request->error = writer->error;
    store_check_file(request->store, request->result);
}

int store_transact(struct store *store, void (*work)(struct writer *writer, void *argument),
                   void *argument, struct error *error)
{
    struct store_request request = {
        .store = store, .work = work, .argument = argument, .error = error};
    mailbox_post_and_wait(store->writer.mailbox, transact, &request);
    return request.result;
}

static int apply_update(struct store *store, struct row_update update)
{
    /* If its end could not be written yet, this goes with it. */
    struct sink *sink = sink_find(&store->sinks, update.recording_id);
    if (sink && update.kind == UPDATE_END)
        sink->is_persistent = false;
    row_updates_add(&store->updates, update);
    writer_begin(&store->writer);
    row_updates_write(&store->updates, &store->writer);
    int result = writer_commit(&store->writer);
    if (result == 0)
        row_updates_clear(&store->updates);
    else
        store->commit_due = store->commit_due ?: clock_monotonic();
    store_check_file(store, result);
    return result;
}

static void note_pause(void *argument)
{
    struct store_request *request = argument;
    if ((request->result = apply_update(request->store, request->update)) < 0)
        *request->error = request->store->writer.error;
}

int store_note_pause(struct store *store, int64_t recording_id, const char *reason, bool for_good,
                     struct error *error)
{
    struct store_request request = {
        .store = store,
        .update = {recording_id, for_good ? UPDATE_END : UPDATE_PAUSE, mem_strdup(reason)},
        .error = error};
    mailbox_post_and_wait(store->writer.mailbox, note_pause, &request);
    return request.result;
}

struct inspector *store_names(const struct store *store)
{
    return store->writer.names;
}

static void take_update(void *argument)
{
    AUTO_FREE struct store_request *request = argument;
    apply_update(request->store, request->update);
}

static void post_update(struct store *store, struct row_update update)
{
    struct store_request request = {.store = store, .update = update};
    mailbox_post(store->writer.mailbox, take_update, mem_copy(&request, sizeof(request)));
}

void store_add_notice(struct store *store, int64_t recording_id, const char *text)
{
    post_update(store, (struct row_update){recording_id, UPDATE_NOTICE, mem_strdup(text)});
}

void store_set_tracking(struct store *store, int64_t recording_id, const char *tracking)
{
    post_update(store, (struct row_update){recording_id, UPDATE_TRACKING, mem_strdup(tracking)});
}

void store_set_exit_code(struct store *store, int64_t recording_id, int exit_code)
{
    post_update(store,
                (struct row_update){recording_id, UPDATE_EXIT_CODE, mem_printf("%d", exit_code)});
}

static int check_stopped(struct store *store, long long id, struct error *error)
{
    store->writer.error.code = 0;
    const char *resumes =
        "SELECT request IS NOT NULL AND state IN ('running', 'paused') FROM recording WHERE id = ?";
    /* A private daemon resumes nothing, so there a pause is as good as an end. */
    bool will_resume =
        store->place->is_shared && writer_get(&store->writer, resumes, DB_VALUES(db_integer(id)));
    if (store->writer.error.code)
        return fail(error, -store->writer.error.code,
                    "cannot tell whether recording %lld is running: %s", id,
                    ERROR_TEXT(&store->writer.error));
    const struct sink *sink = sink_find(&store->sinks, id);
    if (sink ? sink->totals || sink->is_persistent : will_resume)
        return fail(error, EBUSY,
                    "recording %lld is still running" CURE "stop it first with 'pmcctl stop %lld'",
                    id, id);
    return 0;
}

static void delete_some(void *argument)
{
    struct store_request *request = argument;
    struct store *store = request->store;
    long long id = request->recording_id;
    if ((request->result = check_stopped(store, id, request->error)) < 0)
        return;
    request->result = store_remove_some(store, id);
    request->has_begun |= request->result >= 0;
    if (request->result >= 0)
        return;
    *request->error = store->writer.error;
    if (request->error->code == -ENOSPC)
        error_add_cure(request->error,
                       "free a megabyte on its disk, and end any reader of the database");
    if (request->has_begun)
        error_prefix(request->error,
                     "its space is not free yet, which a daemon sees to when it can: ");
    else
        error_prefix(request->error, "cannot delete recording %lld, which stays as it was: ", id);
}

int store_delete(struct store *store, int64_t recording_id, struct error *error)
{
    struct store_request request = {.store = store, .recording_id = recording_id, .error = error};
    while (request.result == 0)
        mailbox_post_and_wait(store->writer.mailbox, delete_some, &request);
    /* The first step hides it for good, and maintenance does what is left. */
    return request.result > 0 ? 0 : request.has_begun ? STORE_DELETE_PENDING : request.result;
}

void store_ping(struct store *store, mailbox_call *call, void *argument)
{
    mailbox_post(store->writer.mailbox, call, argument);
}
