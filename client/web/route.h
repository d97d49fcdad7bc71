/* The routes that read the database, and one call of one. */
#pragma once

#include "base/buffer.h"
#include "base/units.h"
#include "query/query.h"
#include "web/settings.h"

#define ROUTE_JSON "application/json"
enum { ROUTE_LARGEST_BODY = 64 << 20 };

enum parameter_group {
    TAKES_FILTER = 1 << 0,
    TAKES_BASE = 1 << 1,
    TAKES_BY = 1 << 2,
    TAKES_LIMIT = 1 << 3,
    TAKES_STEP = 1 << 4,
    TAKES_TREE = 1 << 5,
    TAKES_SQL = 1 << 6,
    TAKES_SECONDS = 1 << 7,
    TAKES_LABEL = 1 << 8,
    TAKES_WAITERS = 1 << 9,
    TAKES_OVERLAP = 1 << 10,
};

struct body;
struct call;
struct response;

struct route {
    const char *path, *type;
    unsigned parameters;
    int (*serve)(struct call *call, struct response *response);
};

struct call {
    const struct route *route;
    VEC(char *) texts; /* that the rest point into */
    uint64_t given;    /* a bit for each parameter */
    Pmcd__Filter filter;
    id_list pids, tids, under, cpus;
    char *base_recording, *by, *callers, *sql;
    VEC(char *) labels;
    VEC(Pmcd__Report__By) exact;
    struct time_bound since, until, base_since, base_until;
    int64_t limit, step_ns; /* -1 and 0 if not given; a step of -1 is "auto" */
    int64_t sleep_ns;       /* the seconds that were asked for, and time for them to be stored */
    int64_t seconds_ns;
    bool is_inverted, by_thread, by_waiter, has_no_kernel, has_no_sums, overlap, with_forms;
};

/* These give NULL if there is none. */
const struct route *route_nearest(const char *path);
const struct route *route_find(const char *path);
void route_write_error(const char *text, struct buffer *body);

/* `query` and `body` may be NULL. */
int call_parse(const struct route *route, const char *query, const char *body, struct call **call,
               struct error *error);
void call_free(struct call *call);
/* In a worker. Returns the HTTP status. */
int call_run(struct call *call, const struct settings *settings, struct query_caches caches,
             struct body *body);
