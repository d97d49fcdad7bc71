#include "pmcctl/print/runs.h"

#include <math.h>

#include "base/clock.h"

static void add(struct series *series, int64_t number)
{
    double difference = (double)number - series->mean;
    series->mean += difference / (double)++series->count;
    series->squares += difference * ((double)number - series->mean);
}

static double deviation(struct series series)
{
    return series.count > 1 ? sqrt(series.squares / (double)(series.count - 1)) : NAN;
}

static double spread(struct series series)
{
    double error = deviation(series) / sqrt((double)series.count);
    return error > 0 ? 100 * error / series.mean : error;
}

static struct event_runs *find(const struct runs *runs, const struct answer *totals,
                               const Pmcd__Row *row)
{
    AUTO_FREE char *name = answer_text(totals, row, "event");
    vec_each(event, &runs->events)
        if (strcmp(event->event, name) == 0)
            return event;
    return NULL;
}

void runs_add(struct runs *runs, const struct answer *totals, int64_t elapsed_ns,
              struct command_times times)
{
    vec_add(&runs->recordings, (uint32_t)totals->summary->recording->id);
    add(&runs->elapsed_ns, elapsed_ns);
    if (times.wall_ns) {
        add(&runs->wall_ns, times.wall_ns);
        add(&runs->user_ns, times.user_ns);
        add(&runs->system_ns, times.system_ns);
    }
    vec_each(row, &totals->rows) {
        if (!answer_value(totals, *row, "value"))
            continue;
        struct event_runs *event = find(runs, totals, *row);
        if (!event) {
            vec_add(&runs->events, {answer_text(totals, *row, "event")});
            event = vec_last(&runs->events);
        }
        add(&event->value, answer_integer(totals, *row, "value"));
        add(&event->enabled_ns, answer_integer(totals, *row, "enabled_ns"));
        add(&event->running_ns, answer_integer(totals, *row, "running_ns"));
    }
}

void runs_average(const struct runs *runs, struct answer *totals)
{
    vec_each(row, &totals->rows) {
        const struct event_runs *event = find(runs, totals, *row);
        if (!event || runs->recordings.len < 2)
            continue;
        answer_set_integer(totals, *row, "value", llround(event->value.mean));
        answer_set_integer(totals, *row, "enabled_ns", llround(event->enabled_ns.mean));
        answer_set_integer(totals, *row, "running_ns", llround(event->running_ns.mean));
    }
}

double runs_spread(const struct runs *runs, const struct answer *totals, const Pmcd__Row *row)
{
    const struct event_runs *event = find(runs, totals, row);
    return event ? spread(event->value) : NAN;
}

void runs_print_times(const struct runs *runs)
{
    if (!runs->wall_ns.count)
        return;
    printf("\n%.3f s wall", runs->wall_ns.mean / SECOND);
    if (runs->wall_ns.count > 1)
        printf(" (± %.2f%%)", spread(runs->wall_ns));
    printf(", %.3f s user, %.3f s system\n", runs->user_ns.mean / SECOND,
           runs->system_ns.mean / SECOND);
}

static void put_spread(json_object *all, const char *key, struct series series)
{
    if (series.count < 2)
        return;
    json_object *object = json_object_new_object();
    json_object_object_add(object, "stddev", json_object_new_double(deviation(series)));
    json_object_object_add(object, "percent", json_object_new_double(spread(series)));
    json_object_object_add(all, key, object);
}

void runs_put_json(const struct runs *runs, json_object *object)
{
    if (runs->wall_ns.count) {
        json_put_integer(object, "wall_ns", llround(runs->wall_ns.mean));
        json_put_integer(object, "user_ns", llround(runs->user_ns.mean));
        json_put_integer(object, "system_ns", llround(runs->system_ns.mean));
    }
    if (runs->recordings.len < 2)
        return;
    json_object *ids = json_object_new_array(), *spreads = json_object_new_object();
    vec_each(id, &runs->recordings)
        json_object_array_add(ids, json_object_new_int64(*id));
    vec_each(event, &runs->events)
        put_spread(spreads, event->event, event->value);
    put_spread(spreads, "wall_ns", runs->wall_ns);
    json_object_object_add(object, "recordings", ids);
    json_object_object_add(object, "spread", spreads);
}

void runs_release(struct runs *runs)
{
    vec_each(event, &runs->events)
        free(event->event);
    vec_free(&runs->events);
    vec_free(&runs->recordings);
}
