#include "store/store.h"

#include "base/clock.h"
#include "base/log.h"
#include "store/file.h"
#include "store/purge.h"
#include "store/sink.h"

enum { MAX_WAITING_BYTES = 64 << 20 };
static const int64_t commit_delay = 700 * MILLISECOND; /* after the first change */
static const int64_t name_patience = 200 * MILLISECOND;
static const int64_t retry_delay = 2 * SECOND, deletion_retry_delay = 30 * SECOND;

struct store {
    struct store_file file;
    struct writer writer;
    struct row_ids ids;
    pthread_t thread;
    VEC(struct sink *) sinks;
    int64_t commit_due;   /* 0 while nothing has changed */
    int64_t deletion_due; /* when to go on with one that failed, or 0 */
    bool quitting;

    atomic_size_t waiting_bytes, file_bytes;
    pthread_mutex_t trouble_lock;
    struct error trouble;
};

struct row_ids store_row_ids(const struct store *store)
{
    return store->ids;
}

uint64_t store_bytes(const struct store *store)
{
    return store->file_bytes;
}

static void measure(struct store *store)
{
    store->file_bytes = db_file_bytes(sqlite3_db_filename(store->writer.db, "main"));
}

struct error store_trouble(struct store *store)
{
    pthread_mutex_lock(&store->trouble_lock);
    struct error trouble = store->trouble;
    pthread_mutex_unlock(&store->trouble_lock);
    return trouble;
}

static void note_outcome(struct store *store, int result)
{
    if (result && !store->trouble.code)
        log_line("cannot write (%s); will keep trying", store->writer.error.text);
    if (!result && store->trouble.code)
        log_line("writing works again");
    pthread_mutex_lock(&store->trouble_lock);
    store->trouble = store->writer.error;
    pthread_mutex_unlock(&store->trouble_lock);
}

static void report_finished(struct sink *sink, bool incomplete)
{
    if (!sink->totals)
        return;
    TAKE(sink->totals)->incomplete = incomplete;
    completion_post(sink->done);
}

/* After a failure everything stays pending, so nothing is lost until too much is waiting. */
static void commit(struct store *store)
{
    writer_begin(&store->writer);
    vec_each(sink, &store->sinks)
        if (sink_has_changes(*sink))
            sink_write(*sink);
    int result = writer_commit(&store->writer);
    note_outcome(store, result);
    measure(store);
    store->commit_due = result ? clock_monotonic() + retry_delay : 0;

    size_t kept = 0;
    vec_each(item, &store->sinks) {
        struct sink *sink = *item;
        bool ends = sink_is_ready_to_end(sink);
        if (result == 0) {
            store->waiting_bytes -= sink->bytes;
            sink_committed(sink);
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

/* When to commit next, or 0. Names that are about to arrive are worth a short wait. */
static int64_t next_commit(struct store *store)
{
    bool changed = false, awaits_names = false;
    vec_each(sink, &store->sinks) {
        if (sink_is_ready_to_end(*sink) && (*sink)->totals)
            return 1;
        changed |= sink_has_changes(*sink);
        awaits_names |= sink_awaits_names(*sink);
    }
    if (changed && !store->commit_due)
        store->commit_due = clock_monotonic() + commit_delay;
    return store->commit_due && awaits_names ? store->commit_due + name_patience
                                             : store->commit_due;
}

static int purge_once(struct store *store, int64_t recording_id)
{
    writer_begin(&store->writer);
    bool gone = purge_step(&store->writer, recording_id);
    int result = writer_commit(&store->writer);
    store->deletion_due = result ? clock_monotonic() + deletion_retry_delay : store->deletion_due;
    TRY(result);
    /* The file shrinks only when the WAL is copied into it. */
    if (gone)
        sqlite3_wal_checkpoint_v2(store->writer.db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    measure(store);
    return gone;
}

/* Goes on with a deletion that failed, or that an earlier daemon began. */
static void resume_deletion(void *argument)
{
    struct store *store = argument;
    store->writer.error.code = 0;
    store->deletion_due = 0;
    int64_t id = writer_get(&store->writer, "SELECT id FROM recording WHERE state = 'deleting'",
                            DB_NO_VALUES);
    if (id && purge_once(store, id) >= 0)
        mailbox_post(store->writer.mailbox, resume_deletion, store);
}

static void *serve(void *argument)
{
    struct store *store = argument;
    resume_deletion(store);
    while (!store->quitting) {
        int64_t due = next_commit(store);
        if (due && due <= clock_monotonic())
            commit(store);
        else if (store->deletion_due && store->deletion_due <= clock_monotonic())
            resume_deletion(store);
        else
            mailbox_wait(store->writer.mailbox, due ?: store->deletion_due);
    }
    if (store->sinks.len)
        commit(store);
    return NULL;
}

static void free_store(struct store *store)
{
    vec_each(sink, &store->sinks)
        sink_free(*sink);
    vec_free(&store->sinks);
    writer_release(&store->writer);
    store_file_close(&store->file);
    mailbox_free(store->writer.mailbox);
    free(store);
}
DEFINE_CLEANUP(struct store *, free_store)

int store_open(const char *path, mode_t mode, struct inspector *names, struct store **store,
               struct error *error)
{
    CLEANUP(free_storep) struct store *made = NEW(struct store);
    pthread_mutex_init(&made->trouble_lock, NULL);
    TRY(store_file_open(&made->file, path, mode, error));
    struct writer *writer = &made->writer;
    *writer = (struct writer){.db = made->file.db, .mailbox = mailbox_new(), .names = names};
    writer->next_id = writer_get(writer, "SELECT max(last_id) FROM segment", DB_NO_VALUES) + 1;
    writer->last_module_id = writer_get(writer, "SELECT max(id) FROM module", DB_NO_VALUES);
    made->ids.process = writer_get(writer, "SELECT max(id) FROM process", DB_NO_VALUES);
    made->ids.thread = writer_get(writer, "SELECT max(id) FROM thread", DB_NO_VALUES);
    made->ids.task = writer_get(writer, "SELECT max(id) FROM task", DB_NO_VALUES);
    if (writer->error.code)
        return fail(error, EIO, "cannot read %s (%s); move it aside", path, writer->error.text);
    measure(made);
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
    int result = store->sinks.len ? -EIO : 0;
    if (result)
        log_line("the end of %zu recording(s) could not be written: %s", store->sinks.len,
                 store->trouble.text);
    free_store(store);
    return result;
}

/* The arguments and results of a call on the writer thread. */
struct errand {
    struct store *store;
    struct sink *sink;
    struct batch *batch;
    const struct recording_facts *facts;
    struct store_totals *totals;
    int64_t recording_id, stopped_ns;
    const char *reason;
    char *notice;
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

static void begin(void *argument)
{
    struct errand *errand = argument;
    struct store *store = errand->store;
    writer_begin(&store->writer);
    struct sink *sink = sink_new(&store->writer, errand->facts);
    if (writer_commit(&store->writer) < 0) {
        sink_free(sink);
        errand->result = fail(errand->error, -store->writer.error.code,
                              "cannot store a new recording (%s); check the database's disk",
                              store->writer.error.text);
        return;
    }
    sink->store = store;
    sink->totals = errand->totals;
    sink->totals->recording_id = sink->recording_id;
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

static void take(void *argument)
{
    AUTO_FREE struct errand *errand = argument;
    struct sink *sink = errand->sink;
    size_t before = sink->bytes + batch_bytes(errand->batch);
    if (errand->batch->is_awaited && !sink->store->trouble.code)
        sink->store->commit_due = clock_monotonic();
    sink_take(sink, errand->batch);
    sink->store->waiting_bytes -= before - sink->bytes;
}

bool store_submit(struct sink *sink, struct batch *batch)
{
    struct store *store = sink->store;
    bool has_room = store->waiting_bytes < MAX_WAITING_BYTES;
    if (!has_room)
        batch_shed(batch, store_trouble(store).code ? LOSS_STORE_FAILED : LOSS_STORE_BEHIND);
    store->waiting_bytes += batch_bytes(batch);
    post(sink, take, (struct errand){.batch = batch});
    return has_room;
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
}

int store_transact(struct store *store, void (*work)(struct writer *writer, void *argument),
                   void *argument, struct error *error)
{
    struct errand errand = {.store = store, .work = work, .argument = argument, .error = error};
    mailbox_post_and_wait(store->writer.mailbox, transact, &errand);
    return errand.result;
}

struct inspector *store_names(const struct store *store)
{
    return store->writer.names;
}

static void add_notice(void *argument)
{
    AUTO_FREE struct errand *errand = argument;
    AUTO_FREE char *text = errand->notice;
    writer_begin(&errand->store->writer);
    sink_write_notice(&errand->store->writer, errand->recording_id, text);
    writer_commit(&errand->store->writer);
}

void store_add_notice(struct store *store, int64_t recording_id, const char *text)
{
    struct errand errand = {
        .store = store, .recording_id = recording_id, .notice = mem_strdup(text)};
    mailbox_post(store->writer.mailbox, add_notice, mem_copy(&errand, sizeof(errand)));
}

static void delete_some(void *argument)
{
    struct errand *errand = argument;
    struct store *store = errand->store;
    vec_each(sink, &store->sinks) {
        if ((*sink)->recording_id == errand->recording_id) {
            errand->result =
                fail(errand->error, EBUSY,
                     "recording %lld is still running; stop it first with 'pmcctl stop %lld'",
                     (long long)errand->recording_id, (long long)errand->recording_id);
            return;
        }
    }
    errand->result = purge_once(store, errand->recording_id);
    if (errand->result < 0)
        *errand->error = store->writer.error;
}

int store_delete(struct store *store, int64_t recording_id, struct error *error)
{
    struct errand errand = {.store = store, .recording_id = recording_id, .error = error};
    while (errand.result == 0)
        mailbox_post_and_wait(store->writer.mailbox, delete_some, &errand);
    return MIN(errand.result, 0);
}
