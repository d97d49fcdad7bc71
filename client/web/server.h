/* The event loop parses HTTP and checks tokens. All that touches the database is a job. */
#pragma once

#include <event2/http.h>
#include <openssl/types.h>

#include "query/query.h"
#include "web/settings.h"
#include "web/token.h"

enum { SERVER_LONGEST_URL = 8 << 10, SERVER_LARGEST_BODY = 64 << 10 };

struct server {
    const struct settings *settings;
    struct token token;
    SSL_CTX *tls;               /* or NULL */
    struct query_caches caches; /* likewise; only workers use them */
    struct event_base *base;
    struct evconnlistener *listener; /* NULL once it is shutting down */
    struct event *sweep;
    uint64_t wal_bytes;    /* the least since the workers last rested */
    int64_t resting_until; /* monotonic */
    VEC(struct client *) clients;
    VEC(struct job *) jobs; /* in the order of their arrival */
    VEC(struct worker *) idle;
};

/* For evhttp_set_gencb, with the server. */
void server_handle(struct evhttp_request *request, void *argument);
/* Ends a request with {"error": text}. */
void server_refuse(struct evhttp_request *request, int status, const char *text);
