#include "control/lifecycle.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/announce.h"
#include "control/contention.h"
#include "control/start.h"
#include "control/temporary.h"

static const struct timeval retry_delay = {.tv_sec = 2};

static void advance(void *argument);

/* Each of these four is a job, and so runs on a thread of its own. */

static void close_events(void *argument)
{
    struct recording *recording = argument;
    struct run *run = &recording->run;
    if (run->end_reason && plan_samples(&run->plan) && plan_uses_pmu(&run->plan))
        contexts_read(&run->contexts, recording->last_totals);
    contexts_close(&run->contexts);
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

static void store_pause(void *argument)
{
    struct recording *recording = argument;
    struct error ignored; /* status tells it all the same */
    store_note_pause(recording->daemon->store, recording->totals.recording_id,
                     recording->pause_reason.text, false, &ignored);
}

static void store_end(void *argument)
{
    struct recording *recording = argument;
    struct error error;
    if (store_note_pause(recording->daemon->store, recording->totals.recording_id,
                         recording->end_reason, true, &error) < 0)
        recording->totals.incomplete = true;
}

static void open_in_job(struct recording *recording)
{
    recording->tracking = daemon_tracking(recording->daemon);
    daemon_run_job(recording->daemon, open_events, advance, recording);
}

static void reopen(struct recording *recording)
{
    struct error error;
    recording_clear_run(recording);
    if (start_check(recording, &error) == 0) {
        open_in_job(recording);
        return;
    }
    recording->failure = error;
    advance(recording);
}

static void give_to_collector(struct recording *recording)
{
    struct daemon *daemon = recording->daemon;
    recording->run.started = recording->run.finished =
        (struct completion){daemon->mailbox, advance, recording};
    recording->run.notifier = (struct notifier){recording_post_notice, recording};
    contention_note_others(recording);
    collector_add(daemon->collector, &recording->run);
    /* It may have been stopped while it was being opened. */
    const char *reason = recording->end_reason ?: daemon->end_reason;
    if (reason)
        collector_stop(daemon->collector, &recording->run, reason, UNKNOWN);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct recording *recording = argument;
    int64_t duration = recording->request->duration_ns;
    if (!recording->end_reason && duration &&
        clock_unix() - recording->started_ns >= duration - MILLISECOND)
        recording->end_reason = "its duration passed";
    advance(recording);
}

static void set_timer(struct recording *recording, bool is_due_now)
{
    if (!recording->resume_timer)
        recording->resume_timer = evtimer_new(recording->daemon->base, on_timer, recording);
    is_due_now |= recording->end_reason || recording->daemon->is_ending;
    evtimer_add(recording->resume_timer, is_due_now ? &(struct timeval){0} : &retry_delay);
}

static bool is_pause_reason(const struct recording *recording, const char *reason)
{
    AUTO_FREE char *text = text_clean(reason);
    return strncmp(text, recording->pause_reason.text, sizeof(recording->pause_reason.text) - 1) ==
           0;
}

static void set_pause_reason(struct recording *recording, const char *reason)
{
    AUTO_FREE char *text = text_clean(reason);
    text_copy(recording->pause_reason.text, sizeof(recording->pause_reason.text), text);
    if (!recording->end_reason)
        log_line("recording %" PRId64 " is paused: %s", recording->totals.recording_id, text);
}

static void end_run(struct recording *recording)
{
    contention_note_multiplexing(recording);
    recording->stopped_ns = recording->run.stopped_ns;
    if (recording->request->persist)
        set_pause_reason(recording, recording->run.end_reason);
    else
        recording->end_reason = recording->run.end_reason;
}

/* The state that follows, now that what the present one waits for has come. */
static enum recording_state next_state(const struct recording *recording)
{
    const struct error *failure = &recording->failure;
    switch (recording->state) {
    case RECORDING_OPENING:
        return failure->code ? RECORDING_REFUSED : RECORDING_STARTING;
    case RECORDING_STARTING:
    case RECORDING_RESUMING:
        return RECORDING_RUNNING;
    case RECORDING_RUNNING:
        return RECORDING_CLOSING;
    case RECORDING_CLOSING:
        return recording->request->persist ? RECORDING_PAUSED : RECORDING_ENDED;
    case RECORDING_PAUSED:
        return recording->end_reason          ? RECORDING_STORING_END
               : recording->daemon->is_ending ? RECORDING_LEFT_PAUSED
                                              : RECORDING_REOPENING;
    case RECORDING_REOPENING:
        return !failure->code                                    ? RECORDING_RESUMING
               : is_pause_reason(recording, ERROR_TEXT(failure)) ? RECORDING_PAUSED
                                                                 : RECORDING_STORING_PAUSE;
    case RECORDING_STORING_PAUSE:
        return RECORDING_PAUSED;
    case RECORDING_STORING_END:
        return RECORDING_ENDED;
    default:
        abort();
    }
}

/* The one transition: it enters the next state, and starts what that waits for. */
static void advance(void *argument)
{
    struct recording *recording = argument;
    struct daemon *daemon = recording->daemon;
    bool has_just_run = recording->state == RECORDING_CLOSING;
    if (has_just_run)
        end_run(recording);
    switch (recording->state = next_state(recording)) {
    case RECORDING_OPENING:
        abort();
    case RECORDING_STARTING:
    case RECORDING_RESUMING:
        give_to_collector(recording);
        break;
    case RECORDING_RUNNING:
        recording->started_ns = recording->started_ns ?: recording->run.started_ns;
        temporary_note_start(recording);
        announce_start(recording);
        break;
    case RECORDING_CLOSING:
        daemon_run_job(daemon, close_events, advance, recording);
        break;
    case RECORDING_PAUSED:
        /* Only a run can leave rows unwritten. */
        if (!has_just_run)
            recording->totals.incomplete = false;
        /* If it has a duration, that may be what ended its run. */
        set_timer(recording, has_just_run && recording->request->duration_ns);
        break;
    case RECORDING_REOPENING:
        reopen(recording);
        break;
    case RECORDING_STORING_PAUSE:
        set_pause_reason(recording, ERROR_TEXT(&recording->failure));
        daemon_run_job(daemon, store_pause, advance, recording);
        break;
    case RECORDING_STORING_END:
        daemon_run_job(daemon, store_end, advance, recording);
        break;
    case RECORDING_REFUSED:
        connection_finish(recording->starter, &recording->failure);
        recording_free(recording);
        break;
    case RECORDING_LEFT_PAUSED:
        recording_free(recording);
        daemon_check_end(daemon);
        break;
    case RECORDING_ENDED:
        announce_end(recording);
        temporary_note_end(recording);
        recording_free(recording);
        break;
    }
}

void lifecycle_start(struct recording *recording)
{
    recording->state = RECORDING_OPENING;
    open_in_job(recording);
}

void lifecycle_resume(struct recording *recording)
{
    recording->state = RECORDING_PAUSED;
    recording->pause_reason = (struct error_sentence){"the daemon is starting"};
    set_timer(recording, true);
}

/* The other states get to see the reason when their wait is over. */
static void interrupt(struct recording *recording, const char *reason, int exit_code)
{
    if (recording_is_with_collector(recording))
        collector_stop(recording->daemon->collector, &recording->run, reason, exit_code);
    else if (recording->state == RECORDING_PAUSED)
        set_timer(recording, true);
}

void lifecycle_stop(struct recording *recording, const char *reason, int exit_code)
{
    recording->end_reason = recording->end_reason ?: reason;
    if (exit_code != UNKNOWN)
        store_set_exit_code(recording->daemon->store, recording->totals.recording_id, exit_code);
    interrupt(recording, reason, exit_code);
}

void lifecycle_note_shutdown(struct recording *recording)
{
    interrupt(recording, recording->daemon->end_reason, UNKNOWN);
}
