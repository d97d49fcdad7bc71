#include "control/reading.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "control/doctor.h"
#include "control/events.h"
#include "control/read_queue.h"
#include "control/resolve.h"
#include "format/open.h"
#include "query/recordings.h"
#include "serve/serve.h"

enum { MAX_UNSENT = 512 << 10 };

/* An open transaction makes the WAL grow, which confined users may do only briefly. */
static const int64_t confined_timeout = 2 * SECOND;

struct reading {
    struct connection *connection;
    struct daemon *daemon;
    struct query_caller caller;
    struct read_job job;
    struct config *config; /* for the doctor, a copy that no reload changes */
    atomic_bool is_too_slow;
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
    return serve_handles(request) || request->kind_case == PMCD__REQUEST__KIND_REMOVE ||
           request->kind_case == PMCD__REQUEST__KIND_EVENTS ||
           request->kind_case == PMCD__REQUEST__KIND_DOCTOR ||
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

/* With the lock held. It returns now and then, so that the time it has waited is known. */
static void await_room(struct reading *reading)
{
    int64_t began = clock_monotonic();
    struct timespec until = clock_deadline(began + 250 * MILLISECOND);
    pthread_cond_clockwait(&reading->has_room, &reading->lock, CLOCK_MONOTONIC, &until);
    reading->job.stalled_ns += clock_monotonic() - began;
}

static int send_reply(void *context, const Pmcd__Reply *reply)
{
    struct reading *reading = context;
    struct chunk chunk = {.reading = reading};
    chunk.bytes = wire_pack(&reply->base, &chunk.size);
    if (!chunk.bytes)
        return -ENOMEM;
    pthread_mutex_lock(&reading->lock);
    while (reading->unsent > MAX_UNSENT && !reading->cancelled && !reading->is_too_slow)
        await_room(reading);
    reading->unsent += chunk.size;
    pthread_mutex_unlock(&reading->lock);
    mailbox_post(reading->daemon->mailbox, deliver, mem_copy(&chunk, sizeof(chunk)));
    return reading->cancelled || reading->is_too_slow ? -ECANCELED : 0;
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
        return events_serve(&(struct query){NULL, &reading->caller, &sink, error},
                            request->events->pattern);
    if (request->kind_case == PMCD__REQUEST__KIND_DOCTOR)
        return doctor_serve(&(struct query){NULL, &reading->caller, &sink, error}, reading->daemon,
                            reading->config);
    AUTO_DB *db = NULL;
    TRY(format_open_reader(reading->daemon->db_path, &db, error));
    if (serve_handles(request))
        return serve_request(db, request, &reading->caller, &sink, error);

    const struct ucred *peer = &reading->connection->peer;
    if (request->kind_case == PMCD__REQUEST__KIND_RESOLVE)
        return resolve_serve(&(struct query){db, &reading->caller, &sink, error},
                             reading->daemon->store, (struct user){peer->uid, peer->gid},
                             request->resolve);

    bool is_stop = request->kind_case == PMCD__REQUEST__KIND_STOP;
    const char *reference = is_stop ? request->stop->recording : request->remove->recording;
    if (!*reference)
        return fail(error, EINVAL, "name the recording to delete" CURE "'pmcctl list' shows them");
    CLEANUP(stored_recording_release) struct stored_recording found = {0};
    TRY(recordings_find(db, reference, &reading->caller, &found, error));
    if (is_stop)
        return fail(error, EALREADY,
                    "recording %s is not running" CURE "see it with 'pmcctl report %s'", reference,
                    reference);
    int result = store_delete(reading->daemon->store, found.message.id, error);
    TRY(result);
    Pmcd__Recording deleted = found.message;
    struct error_sentence why;
    if (result == STORE_DELETE_PENDING) {
        why = error_sentence(error);
        deleted.state = "deleting";
        deleted.end_reason = why.text;
    }
    reply_send(&sink, WIRE_REPLY(RECORDING, recording, &deleted));
    return 0;
}

/* The whole file is read first: a wrong verdict would cost everyone the history. */
static void confirm_damage(struct reading *reading)
{
    AUTO_DB *db = NULL;
    struct error damage;
    int result = format_open_reader(reading->daemon->db_path, &db, &damage);
    if (result == 0) {
        query_watch(db, &reading->caller);
        result = db_check_whole(db, &damage);
    }
    if (result != -DB_DAMAGED)
        return;
    store_report_damage(reading->daemon->store, &damage);
    error_set(&reading->error, -EIO,
              "%s" CURE "the daemon is setting it aside, and beginning a new one",
              ERROR_TEXT(&damage));
}

static void work(void *argument)
{
    struct reading *reading = argument;
    /* This thread alone. It gives up the unit's head start, which is for rings and the socket. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
    reading->result = reading->cancelled ? -ECANCELED : serve(reading, &reading->error);
    if (reading->result < 0 && reading->is_too_slow)
        error_set(&reading->error, -EBUSY,
                  "the reply was read too slowly while others waited" CURE "read it at once");
    else if (reading->result < 0 && reading->cancelled)
        error_set(&reading->error, -EBUSY,
                  "the daemon is shutting down" CURE "try again when it is back");
    else if (reading->result == -DB_DAMAGED && !reading->daemon->is_private)
        confirm_damage(reading);
    /* Each thread's heap would keep what it has freed, and the heaps would add up. */
    if (clock_read(CLOCK_THREAD_CPUTIME_ID) > 50 * MILLISECOND)
        malloc_trim(0);
}

static void evict(void *argument)
{
    ((struct reading *)argument)->is_too_slow = true;
}

static void free_reading(struct reading *reading)
{
    pthread_mutex_destroy(&reading->lock);
    pthread_cond_destroy(&reading->has_room);
    free(reading->config);
    free(reading);
}

static void finish(void *argument)
{
    struct reading *reading = argument;
    reading->connection->reading = NULL;
    connection_finish(reading->connection, reading->result < 0 ? &reading->error : NULL);
    read_queue_finish(reading->daemon, &reading->job);
    free_reading(reading);
}

void reading_withdraw(struct connection *connection)
{
    struct reading *reading = connection->reading;
    if (!reading || !read_queue_withdraw(connection->daemon, &reading->job))
        return;
    connection->reading = NULL;
    pmcd__request__free_unpacked(TAKE(connection->request), NULL);
    free_reading(reading);
}

static enum read_kind kind_of(const struct connection *connection)
{
    const Pmcd__Request *request = connection->request;
    if (request->kind_case == PMCD__REQUEST__KIND_QUERY) /* a confined user's is only refused */
        return connection->is_confined ? READ_LIGHT : READ_STATEMENT;
    bool is_list = request->kind_case == PMCD__REQUEST__KIND_LIST ||
                   request->kind_case == PMCD__REQUEST__KIND_LABELLED;
    return serve_handles(request) && !is_list ? READ_PROFILE : READ_LIGHT;
}

void reading_start(struct connection *connection)
{
    struct reading *reading = connection->reading = NEW(struct reading);
    const struct config *config = connection->daemon->config;
    if (connection->request->kind_case == PMCD__REQUEST__KIND_DOCTOR)
        reading->config = mem_copy(config, sizeof(*config));
    reading->job = (struct read_job){kind_of(connection),
                                     connection->peer.uid,
                                     connection->is_confined,
                                     work,
                                     finish,
                                     evict,
                                     reading};
    reading->connection = connection;
    reading->daemon = connection->daemon;
    reading->caller =
        (struct query_caller){.uid = connection->peer.uid,
                              .is_confined = connection->is_confined,
                              .statement_ns = config->query_ns,
                              .unread_ns = connection->is_confined ? confined_timeout : 0,
                              .memory_bytes = config->query_bytes,
                              .is_cancelled = is_cancelled,
                              .context = reading};
    pthread_mutex_init(&reading->lock, NULL);
    pthread_cond_init(&reading->has_room, NULL);
    read_queue_add(connection->daemon, &reading->job);
}
