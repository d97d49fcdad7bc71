#include "control/recording.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "control/start.h"

enum { MAX_RECORDINGS = 64, MAX_NOTICES = 32 };

Pmcd__Recording *recording_describe(struct recording *recording)
{
    const struct run *run = &recording->run;
    Pmcd__Recording *message = &recording->description;
    pmcd__recording__init(message);
    message->id = recording->totals.recording_id;
    message->name = recording->name ?: "";
    message->kind = (char *)recording_kind(recording);
    message->target = recording->target;
    message->state = recording->has_finished ? "stopped" : "running";
    message->events = recording->event_names.at;
    message->n_events = recording->event_names.len;
    message->notices = run->plan.notices.at;
    message->n_notices = run->plan.notices.len;
    message->started_ns = run->started_ns;
    message->samples = recording->totals.samples;
    message->lost = recording->totals.lost;
    message->truncated = recording->totals.truncated;
    message->stack_bytes = run->plan.stack_bytes;
    message->tracking = (char *)daemon_tracking(recording->daemon);
    if (recording->has_finished) {
        message->stopped_ns = run->stopped_ns;
        message->end_reason = (char *)run->end_reason;
    }
    return message;
}

bool recording_is_called(const struct recording *recording, const char *id_or_name)
{
    char *end;
    int64_t id = strtoll(id_or_name, &end, 10);
    return text_equal(recording->name, id_or_name) ||
           (!*end && id == recording->totals.recording_id);
}

static void free_recording(struct recording *recording)
{
    vec_remove(&recording->daemon->recordings, recording);
    if (recording->progress_timer)
        event_free(recording->progress_timer);
    plan_release(&recording->run.plan);
    vec_free(&recording->run.targets);
    vec_free(&recording->event_names);
    vec_free(&recording->waiters);
    free(recording->name);
    free(recording->target);
    free(recording);
}
DEFINE_CLEANUP(struct recording *, free_recording)

static void add_notice(struct recording *recording, const char *text)
{
    size_t before = recording->run.plan.notices.len;
    if (before < MAX_NOTICES)
        plan_notice(&recording->run.plan, "%s", text);
    if (recording->run.plan.notices.len > before)
        store_add_notice(recording->daemon->store, recording->totals.recording_id, text);
}

static void note_competition(struct recording *recording)
{
    vec_each(other, &recording->daemon->recordings) {
        if (*other == recording || !(*other)->is_with_collector ||
            !plan_competes(&recording->run.plan, &(*other)->run.plan))
            continue;
        struct recording *pair[] = {recording, *other};
        for (size_t i = 0; i < LENGTH(pair); i++) {
            AUTO_FREE char *text =
                mem_printf("recording %" PRId64 " also uses the PMU; the two compete for "
                           "its counters, and take turns if those are too few",
                           pair[1 - i]->totals.recording_id);
            add_notice(pair[i], text);
        }
    }
}

/* Counts carry their own times, but samples would hide that some are missing. */
static void note_multiplexing(struct recording *recording)
{
    const struct plan *plan = &recording->run.plan;
    for (size_t i = 0; i < plan->events.len; i++) {
        struct tally tally = recording->last_totals[i];
        if ((double)tally.running_ns >= 0.99 * (double)tally.enabled_ns)
            continue;
        AUTO_FREE char *text = mem_printf(
            "%s had a counter for only %.0f%% of the time, and its weights are not scaled",
            plan->events.at[i].name, 100.0 * (double)tally.running_ns / (double)tally.enabled_ns);
        add_notice(recording, text);
    }
}

static void close_events(void *argument)
{
    struct recording *recording = argument;
    struct run *run = &recording->run;
    if (run->end_reason && run->plan.method == METHOD_SAMPLE && plan_uses_pmu(&run->plan))
        contexts_read(&run->contexts, recording->last_totals);
    contexts_close(&run->contexts);
}

static void on_closed(void *argument)
{
    CLEANUP(free_recordingp) struct recording *recording = argument;
    recording->has_finished = true;
    note_multiplexing(recording);
    Pmcd__Recording *message = recording_describe(recording);
    if (!recording->daemon->is_private)
        log_line("recording %" PRId64 " ended because %s: %" PRIu64 " samples, %" PRIu64 " lost",
                 message->id, message->end_reason, message->samples, message->lost);
    struct error error;
    if (recording->totals.incomplete) {
        error_set(&error, -EIO,
                  "recording %" PRId64 " has stopped, but its end cannot be stored (%s); "
                  "the daemon keeps trying while it runs, so check the database's disk",
                  message->id, store_trouble(recording->daemon->store).text);
        message->state = "unwritten";
        message->end_reason = error.text;
    }
    if (recording->client && recording->watched)
        connection_send(recording->client, WIRE_REPLY(ENDED, ended, message));
    recording->client = NULL;
    vec_each(waiter, &recording->waiters) {
        connection_send(*waiter, WIRE_REPLY(RECORDING, recording, message));
        connection_finish(*waiter, recording->totals.incomplete ? &error : NULL);
    }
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
    if (!recording->daemon->is_private)
        log_line("recording %" PRId64 " started by uid %u", recording->totals.recording_id,
                 recording->owner_uid);
    /* If the client vanished before it learnt the id, even a detached one has been stopped. */
    if (starter->request->start->detach)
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
    if (start_open(recording, recording->starter->request->start, &error) < 0) {
        recording->failure = error;
        close_events(recording);
    }
}

static void on_opened(void *argument)
{
    struct recording *recording = argument;
    struct daemon *daemon = recording->daemon;
    if (recording->failure.code) {
        connection_finish(recording->starter, &recording->failure);
        free_recording(recording);
        return;
    }
    recording->run.started = (struct completion){daemon->mailbox, on_started, recording};
    recording->run.finished = (struct completion){daemon->mailbox, on_finished, recording};
    note_competition(recording);
    recording->is_with_collector = true;
    collector_add(daemon->collector, &recording->run);
    if (recording->early_stop)
        recording_stop(recording, recording->early_stop, UNKNOWN);
}

int recording_start(struct connection *connection, struct error *error)
{
    struct daemon *daemon = connection->daemon;
    const Pmcd__Start *request = connection->request->start;
    if (daemon->recordings.len >= MAX_RECORDINGS)
        return fail(error, EBUSY, "%d recordings are running, which is the limit; stop one",
                    MAX_RECORDINGS);
    vec_each(other, &daemon->recordings)
        if (text_equal((*other)->name, request->name))
            return fail(error, EBUSY,
                        "a recording named '%s' is running; stop it, or choose another name",
                        request->name);

    CLEANUP(free_recordingp) struct recording *recording = NEW(struct recording);
    recording->daemon = daemon;
    recording->starter = recording->client = connection;
    recording->owner_uid = connection->peer.uid;
    recording->watched = request->watch;
    TRY(start_check(recording, request, error));
    vec_add(&daemon->recordings, recording);
    daemon_run_job(daemon, open_events, on_opened, TAKE(recording));
    return 0;
}

void recording_stop(struct recording *recording, const char *reason, int exit_code)
{
    if (recording->is_with_collector)
        collector_stop(recording->daemon->collector, &recording->run, reason, exit_code);
    else
        recording->early_stop = reason;
}

void recordings_forget_client(struct daemon *daemon, const struct connection *connection)
{
    vec_each(recording, &daemon->recordings) {
        if ((*recording)->client == connection) {
            (*recording)->client = NULL;
            recording_stop(*recording, "its client went away", UNKNOWN);
        }
    }
}
