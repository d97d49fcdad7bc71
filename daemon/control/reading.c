#include "control/reading.h"

#include "base/clock.h"
#include "pmu/listing.h"
#include "query/recordings.h"
#include "store/resolve.h"

enum { MAX_READINGS = 32, MAX_UNSENT = 512 << 10 };
static const int64_t longest_statement = 60 * SECOND;

struct reading {
    struct connection *connection;
    struct daemon *daemon;
    struct query_caller caller;
    struct error error;
    int result;

    pthread_mutex_t lock;
    pthread_cond_t has_room;
    size_t unsent;    /* posted to the loop, and not yet taken by the client */
    size_t delivered; /* the part of it that the loop has; only the loop uses this */
    atomic_bool cancelled;
};

struct chunk {
    struct reading *reading;
    uint8_t *bytes;
    size_t size;
};

bool reading_serves(const Pmcd__Request *request)
{
    return query_serves(request) || request->kind_case == PMCD__REQUEST__KIND_REMOVE ||
           request->kind_case == PMCD__REQUEST__KIND_EVENTS ||
           request->kind_case == PMCD__REQUEST__KIND_RESOLVE;
}

void reading_note_sent(struct reading *reading)
{
    if (!reading)
        return;
    pthread_mutex_lock(&reading->lock);
    reading->unsent -= reading->delivered;
    reading->delivered = 0;
    pthread_cond_signal(&reading->has_room);
    pthread_mutex_unlock(&reading->lock);
}

void reading_cancel(struct reading *reading)
{
    if (reading)
        reading->cancelled = true;
    reading_note_sent(reading);
}

static void deliver(void *argument)
{
    AUTO_FREE struct chunk *chunk = argument;
    struct reading *reading = chunk->reading;
    connection_send_packed(reading->connection, chunk->bytes, chunk->size);
    free(chunk->bytes);
    reading->delivered += chunk->size;
    if (!connection_unsent(reading->connection))
        reading_note_sent(reading);
}

static int send_reply(void *context, const Pmcd__Reply *reply)
{
    struct reading *reading = context;
    struct chunk chunk = {.reading = reading};
    chunk.bytes = wire_pack(&reply->base, &chunk.size);
    if (!chunk.bytes)
        return -ENOMEM;
    pthread_mutex_lock(&reading->lock);
    while (reading->unsent > MAX_UNSENT && !reading->cancelled)
        pthread_cond_wait(&reading->has_room, &reading->lock);
    reading->unsent += chunk.size;
    pthread_mutex_unlock(&reading->lock);
    mailbox_post(reading->daemon->mailbox, deliver, mem_copy(&chunk, sizeof(chunk)));
    return reading->cancelled ? -ECANCELED : 0;
}

static bool is_cancelled(void *context)
{
    return ((struct reading *)context)->cancelled;
}

static int serve(struct reading *reading, struct error *error)
{
    const Pmcd__Request *request = reading->connection->request;
    const struct reply_sink sink = {send_reply, reading};
    if (request->kind_case == PMCD__REQUEST__KIND_EVENTS)
        return listing_serve(&(struct query){NULL, &reading->caller, &sink, error},
                             request->events->pattern);
    AUTO_DB *db = NULL;
    TRY(db_open_reader(reading->daemon->db_path, &db, error));
    if (query_serves(request))
        return query_serve(db, request, &reading->caller, &sink, error);

    const struct ucred *peer = &reading->connection->peer;
    if (request->kind_case == PMCD__REQUEST__KIND_RESOLVE)
        return resolve_serve(&(struct query){db, &reading->caller, &sink, error},
                             reading->daemon->store, (struct user){peer->uid, peer->gid},
                             request->resolve);

    bool is_stop = request->kind_case == PMCD__REQUEST__KIND_STOP;
    const char *reference = is_stop ? request->stop->recording : request->remove->recording;
    if (!*reference)
        return fail(error, EINVAL, "name the recording to delete; 'pmcctl list' shows them");
    CLEANUP(stored_recording_release) struct stored_recording found = {0};
    TRY(recordings_find(db, reference, &reading->caller, &found, error));
    if (is_stop)
        return fail(error, EALREADY, "recording %s is not running; see it with 'pmcctl report %s'",
                    reference, reference);
    TRY(store_delete(reading->daemon->store, found.message.id, error));
    reply_send(&sink, WIRE_REPLY(RECORDING, recording, &found.message));
    return 0;
}

static void work(void *argument)
{
    struct reading *reading = argument;
    reading->result = reading->cancelled ? -ECANCELED : serve(reading, &reading->error);
    if (reading->result < 0 && reading->cancelled)
        error_set(&reading->error, -EBUSY,
                  "the daemon is shutting down; try again when it is back");
}

static void run_waiting(struct daemon *daemon);

static void finish(void *argument)
{
    AUTO_FREE struct reading *reading = argument;
    reading->connection->reading = NULL;
    connection_finish(reading->connection, reading->result < 0 ? &reading->error : NULL);
    pthread_mutex_destroy(&reading->lock);
    pthread_cond_destroy(&reading->has_room);
    reading->daemon->readings--;
    run_waiting(reading->daemon);
}

static void run_waiting(struct daemon *daemon)
{
    if (!daemon->waiting_readings.len || daemon->readings == MAX_READINGS)
        return;
    struct reading *next = daemon->waiting_readings.at[0];
    vec_remove(&daemon->waiting_readings, next);
    daemon->readings++;
    daemon_run_job(daemon, work, finish, next);
}

void reading_start(struct connection *connection)
{
    struct reading *reading = connection->reading = NEW(struct reading);
    reading->connection = connection;
    reading->daemon = connection->daemon;
    reading->caller = (struct query_caller){.uid = connection->peer.uid,
                                            .statement_ns = longest_statement,
                                            .is_cancelled = is_cancelled,
                                            .context = reading};
    pthread_mutex_init(&reading->lock, NULL);
    pthread_cond_init(&reading->has_room, NULL);
    vec_add(&connection->daemon->waiting_readings, reading);
    run_waiting(connection->daemon);
}
