#include "control/live.h"

/* So few are read sooner than another thread could be woken to do it. */
enum { FEW_SITES = 8 };

struct errand {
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
    Pmcd__Total totals[EVENT_MAX], *pointers[EVENT_MAX];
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
    AUTO_FREE struct errand *errand = argument;
    struct error error;
    if (errand->reading.found) {
        answer(errand->connection, &errand->reading.run->plan, errand->reading.totals);
    } else {
        not_running(&error);
        connection_finish(errand->connection, &error);
    }
}

int live_read(struct connection *connection, struct recording *recording, struct error *error)
{
    if (!recording || !recording->is_with_collector)
        return not_running(error);
    struct run *run = &recording->run;
    /* The sites of threads never change, so they are safe to read from here. */
    if (!plan_is_per_cpu(&run->plan) && !plan_discards(&run->plan) &&
        run->contexts.sites.len <= FEW_SITES) {
        struct tally totals[EVENT_MAX];
        contexts_read(&run->contexts, totals);
        answer(connection, &run->plan, totals);
        return 0;
    }
    struct errand *errand = NEW(struct errand);
    errand->connection = connection;
    errand->reading.run = run;
    errand->reading.done = (struct completion){connection->daemon->mailbox, on_read, errand};
    collector_read(connection->daemon->collector, &errand->reading);
    return 0;
}
