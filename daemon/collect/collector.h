/* The thread that drains every recording's rings and the connector. It sleeps while none runs. */
#pragma once

#include "collect/run.h"
#include "track/connector.h"

struct collector;

int collector_new(struct row_ids ids, struct inspector *rules, struct inspector *names,
                  struct collector **collector, struct error *error);
/* Every run must have finished. */
void collector_free(struct collector *collector);

/*
 * Has the collector's thread call `report` when a run begins, and when the connector fails or
 * returns. Call it before any run is added.
 */
typedef void connector_report(void *context, const struct connector *connector);
void collector_report_connector(struct collector *collector, bool has_worked,
                                connector_report *report, void *context);

/* The collector makes this call when it gets to it, which shows that it is alive. */
void collector_ping(struct collector *collector, mailbox_call *call, void *argument);
void collector_add(struct collector *collector, struct run *run);
/*
 * Does nothing if the run is already ending or gone. `reason` is a constant, and `exit_code` is the
 * command's or UNKNOWN.
 */
void collector_stop(struct collector *collector, struct run *run, const char *reason,
                    int exit_code);

struct live_reading {
    struct run *run;
    struct completion done; /* if the run is `found`, this comes before its `finished` */
    bool found;
    struct tally totals[MAX_CHANNELS];
    struct collector *collector;
};
void collector_read(struct collector *collector, struct live_reading *reading);
