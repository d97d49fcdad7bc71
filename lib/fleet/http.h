/* One request to ClickHouse, or to whatever stands in front of it, and the verdict on its answer.
 */
#pragma once

#include "base/cursor.h"
#include "fleet/address.h"

struct http;

struct http_request {
    const char *url;
    const void *body;
    size_t size;
    bool is_gzipped;
    const char *file_name; /* if set, the body goes in a form, as a file of this name */
    int64_t timeout_ns;    /* for how long nothing may come or go */
    /* The first on a server. If its answer has ClickHouse's headers, all later ones must too. */
    bool is_first;
    /* As in `struct clickhouse_select`; NULL if the answer must be empty. */
    int (*take_row)(void *context, struct cursor *row);
    void *context;
};

/* `address` must outlive it. */
int http_open(const struct address *address, struct http **http, struct error *error);
void http_close(struct http *http);
/* Some failures have their own errno: ETIMEDOUT after that silence, ETIME if a proxy gave up,
 * ECONNRESET if the connection broke, and EMSGSIZE if the request was too large. */
int http_post(struct http *http, const struct http_request *request, struct error *error);
