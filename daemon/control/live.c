#include "control/live.h"

/* So few are read sooner than another thread could be woken to do it. */
enum { FEW_SITES = 8 };

struct live_request {
    struct live_reading reading;
    struct connection *connection;
};

static int not_running(struct error *error)
{
    return fail(error, EALREADY,
                "that recording is not running" CURE "its totals are in the database");
}

static void answer(struct connection *connection, const struct plan *plan,
                   const struct tally *tallies)
{
    Pmcd__Total totals[MAX_CHANNELS], *pointers[MAX_CHANNELS];
    Pmcd__Totals message = PMCD__TOTALS__INIT;
    for (size_t i = 0; i < plan->events.len; i++) {
        pmcd__total__init(pointers[i] = &totals[i]);
        totals[i].event = plan->events.at[i].name;
        totals[i].unit = (char *)pmu_event_unit(&plan->events.at[i]);
        totals[i].value = tallies[i].value;
        totals[i].enabled_ns = tallies[i].enabled_ns;
        totals[i].running_ns = tallies[i].running_ns;
    }
    message.totals = pointers;
    message.n_totals = plan->events.len;
    connection_send(connection, WIRE_REPLY(TOTALS, totals, &message));
    connection_finish(connection, NULL);
}

static void on_read(void *argument)
{
    AUTO_FREE struct live_request *live_request = argument;
    struct error error;
    if (live_request->reading.found) {
        answer(live_request->connection, &live_request->reading.run->plan,
               live_request->reading.totals);
    } else {
        not_running(&error);
        connection_finish(live_request->connection, &error);
    }
}

int live_read(struct connection *connection, struct recording *recording, struct error *error)
{
    if (!recording || !recording_is_with_collector(recording))
        return not_running(error);
    struct run *run = &recording->run;
    /* The sites of threads never change, so they are safe to read from here. */
    if (!plan_is_per_cpu(&run->plan) && !plan_discards(&run->plan) &&
        run->contexts.sites.len <= FEW_SITES) {
        struct tally totals[MAX_CHANNELS];
        contexts_read(&run->contexts, totals);
        answer(connection, &run->plan, totals);
        return 0;
    }
    struct live_request *live_request = NEW(struct live_request);
    live_request->connection = connection;
    live_request->reading.run = run;
    live_request->reading.done =
        (struct completion){connection->daemon->mailbox, on_read, live_request};
    collector_read(connection->daemon->collector, &live_request->reading);
    return 0;
}
