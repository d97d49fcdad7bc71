#include "web/route.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/open.h"
#include "query/grouping.h"
#include "query/recordings.h"
#include "web/metrics.h"
#include "web/response.h"

enum { USUAL_ROWS = 100, USUAL_SERIES = 8, USUAL_BOXES = 20000 };

static uint32_t limit_of(const struct call *call, uint32_t usual)
{
    return call->limit < 0 ? usual : (uint32_t)call->limit;
}

static int serve_recordings(struct call *call, struct response *response)
{
    response->with_time = true;
    return response_of_table(response, WIRE_REQUEST(LABELLED, labelled, &call->filter));
}

static int serve_top(struct call *call, struct response *response)
{
    struct grouping by;
    TRY(grouping_parse("by", call->by ?: "function", &by, response->query.error));
    Pmcd__Report request = PMCD__REPORT__INIT;
    request.filter = &call->filter;
    GROUPING_LEND(request, by);
    request.step_ns = call->step_ns;
    request.by_waiter = call->by_waiter;
    request.limit = limit_of(call, grouping_has(&by, PMCD__REPORT__BY__TIME) ? 0 : USUAL_ROWS);
    return response_of_table(response, WIRE_REQUEST(REPORT, report, &request));
}

/* Returns NULL if there is nothing to compare with. */
static Pmcd__Filter *base_of(const struct call *call, Pmcd__Filter *base)
{
    bool has_window = call->base_since.ns || call->base_until.ns;
    *base = call->filter;
    base->recording = call->base_recording ?: base->recording;
    if (has_window) {
        WIRE_SET_BOUND(*base, since, call->base_since);
        WIRE_SET_BOUND(*base, until, call->base_until);
    }
    return has_window || call->base_recording ? base : NULL;
}

static int serve_timeline(struct call *call, struct response *response)
{
    struct grouping by;
    TRY(grouping_parse("by", call->by ?: "function", &by, response->query.error));
    Pmcd__Timeline request = PMCD__TIMELINE__INIT;
    request.filter = &call->filter;
    request.step_ns = call->step_ns;
    Pmcd__Filter base;
    request.base_filter = base_of(call, &base);
    request.by_waiter = call->by_waiter;
    GROUPING_LEND(request, by);
    request.limit = call->by ? limit_of(call, USUAL_SERIES) ?: UINT32_MAX : 0;
    return response_of_table(response, WIRE_REQUEST(TIMELINE, timeline, &request));
}

static int serve_counts(struct call *call, struct response *response)
{
    int by = units_choose("by", call->by ?: "total", "total|" COUNTS_BY, response->query.error);
    TRY(by);
    Pmcd__Counts request = PMCD__COUNTS__INIT;
    request.filter = &call->filter;
    request.by = by;
    request.overlap = call->overlap;
    request.by_reading = request.step_ns = call->step_ns;
    return response_of_table(response, WIRE_REQUEST(COUNTS, counts, &request));
}

static int serve_processes(struct call *call, struct response *response)
{
    return response_of_table(response, WIRE_REQUEST(PS, ps, &call->filter));
}

static int serve_losses(struct call *call, struct response *response)
{
    return response_of_table(response, WIRE_REQUEST(LOSSES, losses, &call->filter));
}

static int serve_changes(struct call *call, struct response *response)
{
    Pmcd__Changes request = PMCD__CHANGES__INIT;
    request.filter = &call->filter;
    request.limit = call->limit ? limit_of(call, 0) : UINT32_MAX;
    return response_of_table(response, WIRE_REQUEST(CHANGES, changes, &request));
}

static int serve_flamegraph(struct call *call, struct response *response)
{
    static const char *const renamed[] = {"name",       "label",      "total", "value",
                                          "base_total", "base_value", NULL};
    Pmcd__Filter base;
    Pmcd__Tree request = PMCD__TREE__INIT;
    request.filter = &call->filter;
    request.base_filter = base_of(call, &base);
    request.callers = wire_bytes(call->callers);
    request.inverted = call->is_inverted;
    request.by_thread = call->by_thread;
    /* So that a box stays where it is from one range to the next. */
    request.by_name = !call->is_inverted;
    request.limit = limit_of(call, MIN(USUAL_BOXES, response->settings->most_rows));
    response->renamed = renamed;
    return response_of_table(response, WIRE_REQUEST(TREE, tree, &request));
}

static int serve_diff(struct call *call, struct response *response)
{
    struct grouping by;
    TRY(grouping_parse("by", call->by ?: "function", &by, response->query.error));
    Pmcd__Filter base;
    Pmcd__Diff request = PMCD__DIFF__INIT;
    request.filter = &call->filter;
    GROUPING_LEND(request, by);
    request.by_waiter = call->by_waiter;
    request.limit = limit_of(call, USUAL_ROWS);
    if (!(request.base_filter = base_of(call, &base)))
        return fail(response->query.error, EINVAL,
                    "name what to compare with: base_since and base_until, or base_recording");
    return response_of_table(response, WIRE_REQUEST(DIFF, diff, &request));
}

static int serve_query(struct call *call, struct response *response)
{
    Pmcd__Query request = PMCD__QUERY__INIT;
    request.sql = call->sql;
    response->with_columns = true;
    return response_of_table(response, WIRE_REQUEST(QUERY, query, &request));
}

/* Left out, it is the running one that most likely covers everything. */
static int find_running(const struct query *query, const char *reference, int64_t *id)
{
    CLEANUP(stored_recording_release) struct stored_recording found = {0};
    if (*reference)
        TRY(recordings_find(query->db, reference, query->caller, &found, query->error));
    TRY(db_get_integer(query->db,
                       "SELECT id FROM recording WHERE state = 'running' AND kind = 'record' AND "
                       "coalesce(id = ?, NOT is_confined)"
                       " ORDER BY request IS NULL, target != 'system', id DESC",
                       DB_VALUES(db_optional(found.message.id, 0)), id, query->error));
    if (!*id || query->caller->writer_is_gone)
        return fail(query->error, EALREADY,
                    "seconds needs a recording that is sampling now" CURE
                    "start one with 'pmcctl record -a --persist', or give since and until");
    return 0;
}

static int serve_pprof(struct call *call, struct response *response)
{
    AUTO_FREE char *reference = NULL;
    if (call->seconds_ns) {
        int64_t id;
        TRY(find_running(&response->query, call->filter.recording, &id));
        call->filter.recording = reference = mem_printf("%lld", (long long)id);
        call->filter.since_ns = clock_unix();
        call->filter.until_ns = call->filter.since_ns + call->seconds_ns;
        nanosleep(&(struct timespec){call->sleep_ns / SECOND, call->sleep_ns % SECOND}, NULL);
    }
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = &call->filter;
    request.format = "pprof";
    return response_of_data(response, WIRE_REQUEST(DUMP, dump, &request));
}

static const struct route routes[] = {
    {"/api/v1/recordings", ROUTE_JSON, TAKES_LABEL, serve_recordings},
    {"/api/v1/top", ROUTE_JSON, TAKES_FILTER | TAKES_BY | TAKES_LIMIT | TAKES_STEP | TAKES_WAITERS,
     serve_top},
    {"/api/v1/timeline", ROUTE_JSON,
     TAKES_FILTER | TAKES_BASE | TAKES_BY | TAKES_LIMIT | TAKES_STEP | TAKES_WAITERS,
     serve_timeline},
    {"/api/v1/counts", ROUTE_JSON, TAKES_FILTER | TAKES_BY | TAKES_STEP | TAKES_OVERLAP,
     serve_counts},
    {"/api/v1/processes", ROUTE_JSON, TAKES_FILTER, serve_processes},
    {"/api/v1/losses", ROUTE_JSON, TAKES_FILTER, serve_losses},
    {"/api/v1/changes", ROUTE_JSON, TAKES_FILTER | TAKES_LIMIT, serve_changes},
    {"/api/v1/flamegraph", ROUTE_JSON, TAKES_FILTER | TAKES_BASE | TAKES_LIMIT | TAKES_TREE,
     serve_flamegraph},
    {"/api/v1/diff", ROUTE_JSON, TAKES_FILTER | TAKES_BASE | TAKES_BY | TAKES_LIMIT | TAKES_WAITERS,
     serve_diff},
    {"/api/v1/query", ROUTE_JSON, TAKES_SQL, serve_query},
    {"/debug/pprof/profile", "application/octet-stream", TAKES_FILTER | TAKES_SECONDS, serve_pprof},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", 0, metrics_serve},
};

const struct route *route_nearest(const char *path)
{
    AUTO_FREE char *start = mem_strndup(path, strnlen(path, 64));
    const struct route *nearest = routes;
    for (const struct route *route = routes; route < routes + LENGTH(routes); route++)
        if (text_distance(start, route->path) < text_distance(start, nearest->path))
            nearest = route;
    return text_is_near(text_basename(start), text_basename(nearest->path)) ? nearest : NULL;
}

const struct route *route_find(const char *path)
{
    for (const struct route *route = routes; route < routes + LENGTH(routes); route++)
        if (strcmp(route->path, path) == 0)
            return route;
    return NULL;
}

void route_write_error(const char *text, struct buffer *body)
{
    CLEANUP(json_object_putp) json_object *object = json_object_new_object();
    json_put_text(object, "error", text);
    buffer_truncate(body, 0);
    buffer_printf(body, "%s\n", json_text(object));
}

static int status_of(int result)
{
    static const struct {
        int code, status;
    } statuses[] = {{EINVAL, 400},   {EACCES, 403}, {ENOENT, 404}, {EALREADY, 409},
                    {EMSGSIZE, 422}, {EBUSY, 422},  {ENOTSUP, 501}};
    for (size_t i = 0; i < LENGTH(statuses); i++)
        if (statuses[i].code == -result)
            return statuses[i].status;
    return result < 0 ? 500 : 200;
}

int call_run(struct call *call, const struct settings *settings, struct query_caches caches,
             struct body *body)
{
    static const struct query_terms terms = {"since", "until", "--query-memory"};
    struct error error;
    struct query_caller caller = {.uid = UINT32_MAX,
                                  .terms = &terms,
                                  .memory_bytes = settings->query_bytes,
                                  .caches = caches};
    AUTO_DB *db = NULL;
    int status = format_open_file(settings->db_path, &db, &caller.writer_is_gone, &error) < 0
                     ? 503
                     : status_of(call->route->serve(
                           call, &(struct response){settings,
                                                    body,
                                                    {db, &caller, NULL, &error},
                                                    .with_forms = call->with_forms}));
    if (status != 200) {
        body_restart(body);
        route_write_error(ERROR_TEXT(&error), &body->pending);
    }
    return status;
}
