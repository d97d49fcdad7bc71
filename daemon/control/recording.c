#include "control/recording.h"

#include "base/text.h"

enum { MAX_NOTICES = 32 };

static bool is_paused(const struct recording *recording)
{
    return recording->state >= RECORDING_PAUSED && recording->state <= RECORDING_STORING_END;
}

Pmcd__Recording *recording_describe(struct recording *recording)
{
    bool has_ended = recording->state == RECORDING_ENDED;
    const struct run *run = &recording->run;
    Pmcd__Recording *message = &recording->description;
    pmcd__recording__init(message);
    message->id = recording->totals.recording_id;
    message->name = recording->name ?: "";
    message->kind = (char *)recording_kind(recording);
    message->target = recording->target;
    message->state = has_ended ? "stopped" : is_paused(recording) ? "paused" : "running";
    message->persistent = recording->request->persist;
    message->knows_optional_events = true;
    message->temporary = recording->request->temporary;
    message->started_ns = recording->started_ns;
    message->samples = recording->totals.samples;
    message->lost = recording->totals.lost;
    message->truncated = recording->totals.truncated;
    message->tracking = (char *)(recording->tracking ?: daemon_tracking(recording->daemon));
    if (has_ended) {
        message->stopped_ns = recording->stopped_ns;
        message->end_reason = (char *)recording->end_reason;
    } else if (is_paused(recording)) {
        message->end_reason = recording->pause_reason.text;
        return message;
    }
    message->events = recording->event_names.at;
    message->n_events = recording->event_names.len;
    message->notices = run->plan.notices.at;
    message->n_notices = run->plan.notices.len;
    message->stack_bytes = run->plan.stack_bytes;
    if (!recording->request->count)
        message->capture = run->plan.program ? "bpf" : "perf";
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

struct posted_notice {
    struct recording *recording;
    char *text;
};

static void add_posted_notice(void *argument)
{
    AUTO_FREE struct posted_notice *notice = argument;
    recording_add_notice(notice->recording, notice->text);
    free(notice->text);
}

void recording_post_notice(void *recording, const char *text)
{
    struct posted_notice notice = {recording, text_clean(text)};
    mailbox_post(notice.recording->daemon->mailbox, add_posted_notice,
                 mem_copy(&notice, sizeof(notice)));
}

bool recording_is_called(const struct recording *recording, const char *id_or_name)
{
    char *end;
    int64_t id = strtoll(id_or_name, &end, 10);
    return text_equal(recording->name, id_or_name) ||
           (!*end && id == recording->totals.recording_id);
}

void recording_clear_run(struct recording *recording)
{
    plan_release(&recording->run.plan);
    vec_free(&recording->run.targets);
    vec_free(&recording->event_names);
    recording->run = (struct run){0};
    recording->failure.code = 0;
}

void recording_free(struct recording *recording)
{
    vec_remove(&recording->daemon->recordings, recording);
    if (recording->progress_timer)
        event_free(recording->progress_timer);
    if (recording->resume_timer)
        event_free(recording->resume_timer);
    recording_clear_run(recording);
    pmcd__start__free_unpacked(recording->request, NULL);
    vec_free(&recording->waiters);
    free(recording->name);
    free(recording->target);
    free(recording);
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
