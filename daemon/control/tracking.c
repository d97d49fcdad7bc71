#include "control/tracking.h"

#include "base/log.h"
#include "base/text.h"

struct report {
    struct daemon *daemon;
    struct connector connector;
};

static void follow(struct recording *recording, const struct connector *connector)
{
    const char *tracking = daemon_tracking(recording->daemon);
    /* One that has gone without the connector at some time goes on saying so. */
    bool is_starting = recording->state != RECORDING_RUNNING;
    if ((connector->failure.code || is_starting) && !text_equal(tracking, recording->tracking))
        store_set_tracking(recording->daemon->store, recording->totals.recording_id,
                           recording->tracking = tracking);
    if (!connector->failure.code || !connector->has_worked)
        return;
    AUTO_FREE char *notice = mem_printf("%s; until a retry succeeds, exit codes are unknown",
                                        ERROR_TEXT(&connector->failure));
    recording_add_notice(recording, notice);
}

static void on_report(void *argument)
{
    AUTO_FREE struct report *report = argument;
    struct daemon *daemon = report->daemon;
    const struct error *failure = &report->connector.failure;
    if (failure->code && !daemon->connector.code && !daemon->is_private)
        log_line("following processes by perf records alone: %s; will keep trying",
                 ERROR_TEXT(failure));
    if (!failure->code && daemon->connector.code && !daemon->is_private)
        log_line("the proc connector works again");
    daemon->connector = *failure;
    vec_each(recording, &daemon->recordings)
        if (recording_is_with_collector(*recording))
            follow(*recording, &report->connector);
}

static void post_report(void *context, const struct connector *connector)
{
    struct daemon *daemon = context;
    mailbox_post(daemon->mailbox, on_report,
                 mem_copy(&(struct report){daemon, *connector}, sizeof(struct report)));
}

void tracking_begin(struct daemon *daemon)
{
    struct connector trial = CONNECTOR_CLOSED;
    connector_open(&trial);
    daemon->connector = trial.failure;
    connector_close(&trial);
    collector_report_connector(daemon->collector, trial.has_worked, post_report, daemon);
}
