/* Bounds how many clients there are and how long they take, which libevent's HTTP layer cannot. */
#pragma once

#include "web/server.h"

/* For evhttp_set_bevcb, with the server. */
struct bufferevent *clients_accept(struct event_base *base, void *argument);
/* For evconnlistener_set_error_cb. Out of descriptors, the listener would spin. */
void clients_pause_accepting(struct evconnlistener *listener, void *unused);
/* The request's client has shown the token. It is given time for as long as it is `busy`. */
void clients_note(struct server *server, struct evhttp_request *request, bool is_busy);
/* Of the replies that clients have yet to take. */
size_t clients_unsent(const struct server *server);
/* Call it after evhttp_free, too. */
void clients_sweep(struct server *server);
