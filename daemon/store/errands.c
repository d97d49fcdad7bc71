/* The calls that other threads have the writer make. */
#include "base/clock.h"
#include "store/state.h"

enum { MAX_WAITING_BYTES = 64 << 20 };
/* A hiccup costs nothing; after this long, memory must not go on growing. */
static const int64_t trouble_patience = 5 * SECOND;

/* The arguments and results of a call on the writer thread. */
struct errand {
    struct store *store;
    struct sink *sink;
    struct batch *batch;
    const struct recording_facts *facts;
    struct store_totals *totals;
    int64_t recording_id, stopped_ns;
    const char *reason;
    struct amendment amendment;
    bool has_begun;
    void (*work)(struct writer *writer, void *argument);
    void *argument;
    struct completion done;
    struct error *error;
    int result;
};

static void post(struct sink *sink, mailbox_call *call, struct errand errand)
{
    errand.sink = sink;
    mailbox_post(sink->store->writer.mailbox, call, mem_copy(&errand, sizeof(errand)));
}

static int admit(struct store *store, const struct recording_facts *facts, struct error *error)
{
    if (store->trouble_since)
        store_catch_up(store);
    if (store->trouble_since) {
        *error = store->health.trouble;
        return error_prefix(error, "cannot store a new recording: ");
    }
    if (store->has_dead_recordings)
        store_bury_dead(store);
    if (store->has_dead_recordings)
        *error = store->writer.error;
    store_take_stock(store, 0);
    if (store->has_dead_recordings || store_check_room(store, error) < 0)
        return error_prefix(error, "cannot store a new recording: ");
    if (sink_find(&store->sinks, facts->resumed_id))
        return fail(error, EBUSY,
                    "its last samples are not stored yet" CURE "check the database's disk");
    return facts->is_confined ? store_check_quota(store, facts->owner_uid, error) : 0;
}

static void begin(void *argument)
{
    struct errand *errand = argument;
    struct store *store = errand->store;
    struct writer *writer = &store->writer;
    if ((errand->result = admit(store, errand->facts, errand->error)) < 0)
        return;
    writer_begin(writer);
    /* Those of a recording's earlier run must not come after its resumption. */
    amendments_write(&store->amendments, writer);
    struct sink *sink = sink_new(writer, errand->facts);
    struct db_values id = DB_VALUES(db_integer(sink->recording_id));
    struct store_totals *totals = errand->totals;
    if (errand->facts->resumed_id) {
        totals->samples = writer_get(writer, "SELECT samples FROM recording WHERE id = ?", id);
        totals->lost = writer_get(writer, "SELECT lost FROM recording WHERE id = ?", id);
        totals->truncated = writer_get(writer, "SELECT truncated FROM recording WHERE id = ?", id);
    }
    if (writer_commit(writer) < 0) {
        sink_free(sink);
        errand->result = fail(errand->error, -writer->error.code,
                              "cannot store a new recording (%s)" CURE "check the database's disk",
                              ERROR_TEXT(&writer->error));
        store_take_stock(store, errand->result);
        return;
    }
    amendments_clear(&store->amendments);
    sink->store = store;
    sink->totals = totals;
    if (!errand->facts->resumed_id)
        totals->recording_id = sink->recording_id;
    vec_add(&store->sinks, sink);
    errand->sink = sink;
}

int store_begin(struct store *store, const struct recording_facts *facts,
                struct store_totals *totals, struct sink **sink, struct error *error)
{
    struct errand errand = {.store = store, .facts = facts, .totals = totals, .error = error};
    mailbox_post_and_wait(store->writer.mailbox, begin, &errand);
    if (errand.result == 0)
        *sink = errand.sink;
    return errand.result;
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

/* A writer that fell behind finds many batches in its mailbox. As one commit they would pass the
 * cap, and so would segments that cannot expire because their names are late. */
static bool can_take_samples(struct sink *sink)
{
    enum { SMALL_COMMIT = 1 << 20, SMALL_SEGMENTS = 8 << 20 };
    struct store *store = sink->store;
    uint64_t most = MAX(store->disk.cap / 32, SMALL_COMMIT), open = 0;
    if (backlog(store) > store->disk.cap / 64 && !store->trouble_since)
        store_catch_up(store);
    vec_each(segment, &sink->segments)
        open += (*segment)->bytes;
    return backlog(store) / 2 <= most && open <= MAX(store->disk.cap / 4, SMALL_SEGMENTS);
}

static void take_part(struct sink *sink, struct batch *batch)
{
    struct store *store = sink->store;
    if (!can_take_samples(sink))
        batch_shed_samples(batch, store->trouble_since ? LOSS_STORE_FAILED : LOSS_STORE_BEHIND);
    size_t before = sink->bytes;
    sink_take(sink, batch);
    store->waiting_bytes += sink->bytes - before;
}

static void take(void *argument)
{
    enum { STORED_BYTES_PER_FRAME = 8 }; /* at most, if no stack repeats */
    AUTO_FREE struct errand *errand = argument;
    struct sink *sink = errand->sink;
    struct store *store = sink->store;
    size_t bytes = batch_bytes(errand->batch);
    bool is_awaited = errand->batch->is_awaited;
    /* After a stall one batch has seconds of samples, which a small cap has no room for at once. */
    batch_list parts = {0};
    batch_split(errand->batch, store->disk.cap / 64 / STORED_BYTES_PER_FRAME, &parts);
    vec_each(part, &parts)
        take_part(sink, *part);
    vec_free(&parts);
    sink->unread_batches--;
    store->waiting_bytes -= bytes;
    store->has_backlog = backlog(store) > store->disk.cap / 32;
    if (is_awaited && !store->trouble_since)
        store->commit_due = clock_monotonic();
}

bool store_submit(struct sink *sink, struct batch *batch)
{
    struct store *store = sink->store;
    int64_t trouble_since = store->trouble_since;
    bool is_patient = !trouble_since ||
                      (clock_monotonic() - trouble_since < trouble_patience && !store->has_backlog);
    bool has_room = store->waiting_bytes < MAX_WAITING_BYTES && is_patient;
    if (!has_room)
        batch_shed(batch, trouble_since ? LOSS_STORE_FAILED : LOSS_STORE_BEHIND);
    store->waiting_bytes += batch_bytes(batch);
    sink->unread_batches++;
    post(sink, take, (struct errand){.batch = batch});
    return has_room;
}

bool store_is_over_quota(const struct sink *sink)
{
    return sink->is_over_quota;
}

static void finish(void *argument)
{
    AUTO_FREE struct errand *errand = argument;
    errand->sink->end_reason = errand->reason;
    errand->sink->stopped_ns = errand->stopped_ns;
    errand->sink->done = errand->done;
    sink_close(errand->sink);
}

void store_finish(struct sink *sink, int64_t stopped_ns, const char *reason, struct completion done)
{
    post(sink, finish, (struct errand){.stopped_ns = stopped_ns, .reason = reason, .done = done});
}

static void transact(void *argument)
{
    struct errand *errand = argument;
    struct writer *writer = &errand->store->writer;
    writer_begin(writer);
    errand->work(writer, errand->argument);
    if ((errand->result = writer_commit(writer)) < 0)
        *errand->error = writer->error;
    store_take_stock(errand->store, errand->result);
}

int store_transact(struct store *store, void (*work)(struct writer *writer, void *argument),
                   void *argument, struct error *error)
{
    struct errand errand = {.store = store, .work = work, .argument = argument, .error = error};
    mailbox_post_and_wait(store->writer.mailbox, transact, &errand);
    return errand.result;
}

static int amend(struct store *store, struct amendment amendment)
{
    /* If its end could not be written yet, this goes with it. */
    struct sink *sink = sink_find(&store->sinks, amendment.recording_id);
    if (sink && amendment.kind == AMEND_END)
        sink->is_persistent = false;
    amendments_add(&store->amendments, amendment);
    writer_begin(&store->writer);
    amendments_write(&store->amendments, &store->writer);
    int result = writer_commit(&store->writer);
    if (result == 0)
        amendments_clear(&store->amendments);
    else
        store->commit_due = store->commit_due ?: clock_monotonic();
    store_take_stock(store, result);
    return result;
}

static void note_pause(void *argument)
{
    struct errand *errand = argument;
    if ((errand->result = amend(errand->store, errand->amendment)) < 0)
        *errand->error = errand->store->writer.error;
}

int store_note_pause(struct store *store, int64_t recording_id, const char *reason, bool for_good,
                     struct error *error)
{
    struct errand errand = {
        .store = store,
        .amendment = {recording_id, for_good ? AMEND_END : AMEND_PAUSE, mem_strdup(reason)},
        .error = error};
    mailbox_post_and_wait(store->writer.mailbox, note_pause, &errand);
    return errand.result;
}

struct inspector *store_names(const struct store *store)
{
    return store->writer.names;
}

static void take_amendment(void *argument)
{
    AUTO_FREE struct errand *errand = argument;
    amend(errand->store, errand->amendment);
}

static void post_amendment(struct store *store, struct amendment amendment)
{
    struct errand errand = {.store = store, .amendment = amendment};
    mailbox_post(store->writer.mailbox, take_amendment, mem_copy(&errand, sizeof(errand)));
}

void store_add_notice(struct store *store, int64_t recording_id, const char *text)
{
    post_amendment(store, (struct amendment){recording_id, AMEND_NOTICE, mem_strdup(text)});
}

void store_set_tracking(struct store *store, int64_t recording_id, const char *tracking)
{
    post_amendment(store, (struct amendment){recording_id, AMEND_TRACKING, mem_strdup(tracking)});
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
    struct errand *errand = argument;
    struct store *store = errand->store;
    long long id = errand->recording_id;
    if ((errand->result = check_stopped(store, id, errand->error)) < 0)
        return;
    errand->result = store_remove_some(store, id);
    errand->has_begun |= errand->result >= 0;
    if (errand->result >= 0)
        return;
    *errand->error = store->writer.error;
    if (errand->error->code == -ENOSPC)
        error_add_cure(errand->error,
                       "free a megabyte on its disk, and end any reader of the database");
    if (errand->has_begun)
        error_prefix(errand->error,
                     "its space is not free yet, which a daemon sees to when it can: ");
    else
        error_prefix(errand->error, "cannot delete recording %lld, which stays as it was: ", id);
}

int store_delete(struct store *store, int64_t recording_id, struct error *error)
{
    struct errand errand = {.store = store, .recording_id = recording_id, .error = error};
    while (errand.result == 0)
        mailbox_post_and_wait(store->writer.mailbox, delete_some, &errand);
    /* The first step hides it for good, and upkeep does what is left. */
    return errand.result > 0 ? 0 : errand.has_begun ? STORE_DELETE_PENDING : errand.result;
}

void store_ping(struct store *store, mailbox_call *call, void *argument)
{
    mailbox_post(store->writer.mailbox, call, argument);
}
