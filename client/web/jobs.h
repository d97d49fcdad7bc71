/*
 * Each request that needs the database waits its turn for a worker. That finishes before any of the
 * reply is sent, so no client can keep a transaction open.
 */
#pragma once

#include "web/route.h"
#include "web/server.h"

/* Takes over `call`, and ends the request sooner or later. */
void jobs_add(struct server *server, struct evhttp_request *request, struct call *call);
/* Call it now and then, since jobs also wait for a rest to end, and idle workers expire. */
void jobs_start_waiting(struct server *server);
void jobs_cancel_all(struct server *server);
