#include "control/recording.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "control/access.h"
#include "control/contention.h"
#include "control/persist.h"
#include "control/start.h"
#include "control/temporary.h"

enum { MAX_NOTICES = 32 };

Pmcd__Recording *recording_describe(struct recording *recording)
{
    const struct run *run = &recording->run;
    Pmcd__Recording *message = &recording->description;
    pmcd__recording__init(message);
    message->id = recording->totals.recording_id;
    message->name = recording->name ?: "";
    message->kind = (char *)recording_kind(recording);
    message->target = recording->target;
    message->state = recording->has_finished ? "stopped"
                     : recording->is_paused  ? "paused"
                                             : "running";
    message->persistent = recording->request->persist;
    message->temporary = recording->request->temporary;
    message->started_ns = recording->started_ns;
    message->samples = recording->totals.samples;
    message->lost = recording->totals.lost;
    message->truncated = recording->totals.truncated;
    message->tracking = (char *)(recording->tracking ?: daemon_tracking(recording->daemon));
    if (recording->has_finished) {
        message->stopped_ns = recording->stopped_ns;
        message->end_reason = (char *)recording->final_reason;
    } else if (recording->is_paused) {
        message->end_reason = recording->pause.text;
    }
    if (recording->is_paused && !recording->has_finished)
        return message;
    message->events = recording->event_names.at;
    message->n_events = recording->event_names.len;
    message->notices = run->plan.notices.at;
    message->n_notices = run->plan.notices.len;
    message->stack_bytes = run->plan.stack_bytes;
    return message;
}

void recording_add_notice(struct recording *recording, const char *text)
{
    size_t before = recording->run.plan.notices.len;
    if (before < MAX_NOTICES)
        plan_notice(&recording->run.plan, "%s", text);
    if (recording->run.plan.notices.len > before)
        store_add_notice(recording->daemon->store, recording->totals.recording_id, text);
}

bool recording_is_called(const struct recording *recording, const char *id_or_name)
{
    char *end;
    int64_t id = strtoll(id_or_name, &end, 10);
    return text_equal(recording->name, id_or_name) ||
           (!*end && id == recording->totals.recording_id);
}

static void forget_run(struct recording *recording)
{
    plan_release(&recording->run.plan);
    vec_free(&recording->run.targets);
    vec_free(&recording->event_names);
    recording->run = (struct run){0};
    recording->failure.code = 0;
    recording->early_stop = NULL;
}

void recording_free(struct recording *recording)
{
    vec_remove(&recording->daemon->recordings, recording);
    if (recording->progress_timer)
        event_free(recording->progress_timer);
    if (recording->resume_timer)
        event_free(recording->resume_timer);
    forget_run(recording);
    pmcd__start__free_unpacked(recording->request, NULL);
    vec_free(&recording->waiters);
    free(recording->name);
    free(recording->target);
    free(recording);
}
DEFINE_CLEANUP(struct recording *, recording_free)

static void close_events(void *argument)
{
    struct recording *recording = argument;
    struct run *run = &recording->run;
    if (run->end_reason && run->plan.method == METHOD_SAMPLE && plan_uses_pmu(&run->plan))
        contexts_read(&run->contexts, recording->last_totals);
    contexts_close(&run->contexts);
}

void recording_conclude(struct recording *ended)
{
    CLEANUP(recording_freep) struct recording *recording = ended;
    recording->has_finished = true;
    Pmcd__Recording *message = recording_describe(recording);
    if (!recording->daemon->is_private)
        log_line("recording %" PRId64 " ended because %s: %" PRIu64 " samples, %" PRIu64 " lost",
                 message->id, message->end_reason, message->samples, message->lost);
    struct error error;
    struct error_sentence why;
    if (recording->totals.incomplete) {
        struct store_health health = store_health(recording->daemon->store);
        error_set(&error, -EIO,
                  "recording %" PRId64 " has stopped, but its end cannot be stored (%s)" CURE
                  "the daemon keeps trying while it runs, so check the database's disk",
                  message->id, ERROR_TEXT(&health.trouble));
        message->state = "unwritten";
        why = error_sentence(&error);
        message->end_reason = why.text;
    }
    if (recording->client && recording->watched)
        connection_send(recording->client, WIRE_REPLY(ENDED, ended, message));
    recording->client = NULL;
    vec_each(waiter, &recording->waiters) {
        connection_send(*waiter, WIRE_REPLY(RECORDING, recording, message));
        connection_finish(*waiter, recording->totals.incomplete ? &error : NULL);
    }
    temporary_note_end(recording);
}

static void on_closed(void *argument)
{
    struct recording *recording = argument;
    contention_note_multiplexing(recording);
    recording->stopped_ns = recording->run.stopped_ns;
    if (recording->request->persist) {
        persist_pause(recording, recording->run.end_reason);
        return;
    }
    recording->final_reason = recording->run.end_reason;
    recording_conclude(recording);
}

static void on_finished(void *argument)
{
    struct recording *recording = argument;
    recording->is_with_collector = false;
    daemon_run_job(recording->daemon, close_events, on_closed, recording);
}

static void send_progress(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct recording *recording = argument;
    if (recording->client && !connection_unsent(recording->client))
        connection_send(recording->client,
                        WIRE_REPLY(PROGRESS, progress, recording_describe(recording)));
}

static void on_started(void *argument)
{
    struct recording *recording = argument;
    struct connection *starter = TAKE(recording->starter);
    recording->has_started = true;
    recording->is_paused = false;
    recording->started_ns = recording->started_ns ?: recording->run.started_ns;
    if (!starter) {
        log_line("recording %" PRId64 " resumed", recording->totals.recording_id);
        return;
    }
    if (!recording->daemon->is_private)
        log_line("recording %" PRId64 " started by uid %u", recording->totals.recording_id,
                 recording->owner.uid);
    temporary_note_start(recording);
    /* If the client vanished before it learnt the id, even a detached one has been stopped. */
    if (recording->request->detach || recording->request->persist)
        recording->client = NULL;
    if (recording->client && recording->watched) {
        recording->progress_timer =
            event_new(recording->daemon->base, -1, EV_PERSIST, send_progress, recording);
        /* A client that shows intervals asks for new ones at each of these. */
        event_add(recording->progress_timer, recording->run.plan.interval_ns
                                                 ? &(struct timeval){.tv_usec = 250000}
                                                 : &(struct timeval){.tv_sec = 1});
    }
    connection_send(starter, WIRE_REPLY(RECORDING, recording, recording_describe(recording)));
    connection_finish(starter, NULL);
}

static void open_events(void *argument)
{
    struct recording *recording = argument;
    struct error error;
    if (start_open(recording, &error) < 0) {
        recording->failure = error;
        close_events(recording);
    }
}

static void on_opened(void *argument)
{
    struct recording *recording = argument;
    struct daemon *daemon = recording->daemon;
    if (recording->failure.code && !recording->starter) {
        persist_pause(recording, ERROR_TEXT(&recording->failure));
        return;
    }
    if (recording->failure.code) {
        connection_finish(recording->starter, &recording->failure);
        recording_free(recording);
        return;
    }
    recording->run.started = (struct completion){daemon->mailbox, on_started, recording};
    recording->run.finished = (struct completion){daemon->mailbox, on_finished, recording};
    contention_note_others(recording);
    recording->is_with_collector = true;
    collector_add(daemon->collector, &recording->run);
    if (recording->early_stop)
        recording_halt(recording, recording->early_stop, UNKNOWN);
}

struct recording *recording_new(struct daemon *daemon, Pmcd__Start *request, struct user owner)
{
    struct recording *recording = NEW(struct recording);
    recording->daemon = daemon;
    recording->request = request;
    recording->owner = owner;
    recording->name = *request->name ? mem_strdup(request->name) : NULL;
    vec_add(&daemon->recordings, recording);
    return recording;
}

int recording_launch(struct recording *recording, struct error *error)
{
    forget_run(recording);
    TRY(start_check(recording, error));
    recording->tracking = daemon_tracking(recording->daemon);
    daemon_run_job(recording->daemon, open_events, on_opened, recording);
    return 0;
}

int recording_start(struct connection *connection, struct error *error)
{
    struct daemon *daemon = connection->daemon;
    const Pmcd__Start *request = connection->request->start;
    TRY(access_check_start(connection, request, error));
    if (request->temporary && (request->detach || request->persist))
        return fail(error, EINVAL,
                    "a temporary recording ends with its client, so it cannot detach or persist");
    /* A confined user's names are their own, so that nobody can take another's. */
    vec_each(other, &daemon->recordings)
        if (text_equal((*other)->name, request->name) &&
            ((*other)->owner.uid == connection->peer.uid ||
             (!connection->is_confined && !(*other)->is_confined)))
            return fail(error, EBUSY,
                        "a recording named '%s' is running" CURE "stop it, or choose another name",
                        request->name);

    Pmcd__Start *copy = wire_copy(&request->base);
    if (!copy)
        return fail(error, ENOMEM, "out of memory");
    CLEANUP(recording_freep)
    struct recording *recording =
        recording_new(daemon, copy, (struct user){connection->peer.uid, connection->peer.gid});
    recording->starter = recording->client = connection;
    recording->client_pid = connection->peer.pid;
    recording->is_confined = connection->is_confined;
    recording->watched = request->watch;
    TRY(recording_launch(recording, error));
    recording = NULL;
    return 0;
}

void recording_halt(struct recording *recording, const char *reason, int exit_code)
{
    if (recording->is_with_collector)
        collector_stop(recording->daemon->collector, &recording->run, reason, exit_code);
    else
        recording->early_stop = reason;
    persist_wake(recording);
}

void recording_stop(struct recording *recording, const char *reason, int exit_code)
{
    recording->final_reason = recording->final_reason ?: reason;
    recording_halt(recording, reason, exit_code);
}

void recordings_forget_client(struct daemon *daemon, const struct connection *connection)
{
    vec_each(recording, &daemon->recordings) {
        if ((*recording)->client == connection) {
            (*recording)->client = NULL;
            recording_stop(*recording, "its client went away", UNKNOWN);
        }
    }
    temporary_forget_client(daemon, connection);
}
