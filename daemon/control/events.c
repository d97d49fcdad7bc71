#include "control/events.h"

#include <fnmatch.h>

#include "pmu/encode.h"
#include "pmu/plan.h"
#include "query/rows.h"

struct listing {
    const char *pattern;
    struct rows_writer rows;
    int result;
    bool is_confined;
    int tracepoints_open; /* -1 until tried */
};

static bool opens_in(enum scope scope, const struct listing *listing, const char *name)
{
    CLEANUP(plan_release)
    struct plan plan = {
        .method = METHOD_COUNT_CPUS, .scope = scope, .is_confined = listing->is_confined};
    struct error ignored;
    return pmu_event_parse(name, SYSFS_PMUS, &plan.events, &ignored) == 0 &&
           plan_settle(&plan, &ignored) == 0;
}

static bool opens(const struct listing *listing, const char *name)
{
    return opens_in(SCOPE_THREADS, listing, name) || opens_in(SCOPE_CPUS, listing, name);
}

static void add_event(void *context, const struct event_description *event)
{
    struct listing *listing = context;
    if (listing->result < 0 || !(fnmatch(listing->pattern, event->name, FNM_CASEFOLD) == 0 ||
                                 strcasestr(event->name, listing->pattern) ||
                                 strcmp(listing->pattern, event->source) == 0))
        return;
    /* Opening a tracepoint patches the kernel's code and takes tens of ms, so one stands for all.
     */
    bool is_tracepoint = strcmp(event->source, "tracepoint") == 0;
    if (is_tracepoint && listing->is_confined)
        return;
    if (is_tracepoint && listing->tracepoints_open < 0)
        listing->tracepoints_open = opens(listing, event->name);
    rows_add_text(&listing->rows, event->name);
    rows_add_text(&listing->rows, event->source);
    rows_add_integer(&listing->rows,
                     is_tracepoint ? listing->tracepoints_open : opens(listing, event->name));
    rows_add_text(&listing->rows, event->text);
    listing->result = rows_end_row(&listing->rows);
}

int events_serve(const struct query *query, const char *pattern)
{
    struct listing listing = {
        .pattern = pattern, .is_confined = query->caller->is_confined, .tracepoints_open = -1};
    listing.result = rows_begin(&listing.rows, query, "name source opens description");
    encode_each_event(SYSFS_PMUS, add_event, &listing);
    int result = listing.result ?: rows_end(&listing.rows);
    rows_writer_release(&listing.rows);
    return result;
}
