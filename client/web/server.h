/* The event loop's state. It parses HTTP and checks tokens; all that touches the database is a job.
 */
#pragma once

#include <event2/http.h>
#include <openssl/types.h>

#include "web/settings.h"
#include "web/token.h"

struct server {
    const struct settings *settings;
    struct token token;
    SSL_CTX *tls; /* or NULL */
    struct event_base *base;
    struct evhttp *http;
    struct event *sweep;
    VEC(struct client *) clients;
    VEC(struct job *) jobs; /* in the order of their arrival */
};

void server_handle(struct evhttp_request *request, void *server);
/* Ends a request with {"error": text}. */
void server_refuse(struct evhttp_request *request, int status, const char *text);
