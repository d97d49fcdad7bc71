#include "control/announce.h"

#include <inttypes.h>

#include "base/log.h"

static void send_progress(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct recording *recording = argument;
    if (recording->client && !connection_unsent(recording->client))
        connection_send(recording->client,
                        WIRE_REPLY(PROGRESS, progress, recording_describe(recording)));
}

void announce_start(struct recording *recording)
{
    struct connection *starter = TAKE(recording->starter);
    if (!starter) {
        log_line("recording %" PRId64 " resumed", recording->totals.recording_id);
        return;
    }
    if (!recording->daemon->is_private)
        log_line("recording %" PRId64 " started by uid %u", recording->totals.recording_id,
                 recording->owner.uid);
    /* If the client vanished before it learnt the id, even a detached one has been stopped. */
    if (recording->request->detach || recording->request->persist)
        recording->client = NULL;
    if (recording->client && recording->request->watch) {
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

void announce_end(struct recording *recording)
{
    Pmcd__Recording message = *recording_describe(recording);
    if (!recording->daemon->is_private)
        log_line("recording %" PRId64 " ended because %s: %" PRIu64 " samples, %" PRIu64 " lost",
                 message.id, message.end_reason, message.samples, message.lost);
    struct error error;
    struct error_sentence sentence;
    bool is_unwritten = recording->totals.incomplete;
    if (is_unwritten) {
        struct store_health health = store_health(recording->daemon->store);
        error_set(&error, -EIO,
                  "recording %" PRId64 " has stopped, but its end cannot be stored (%s)" CURE
                  "the daemon keeps trying while it runs, so check the database's disk",
                  message.id, ERROR_TEXT(&health.write_error));
        sentence = error_sentence(&error);
        message.state = "unwritten";
        message.end_reason = sentence.text;
    }
    if (recording->client && recording->request->watch)
        connection_send(recording->client, WIRE_REPLY(ENDED, ended, &message));
    recording->client = NULL;
    vec_each(waiter, &recording->waiters) {
        connection_send(*waiter, WIRE_REPLY(RECORDING, recording, &message));
        connection_finish(*waiter, is_unwritten ? &error : NULL);
    }
}
