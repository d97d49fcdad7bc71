#pragma once

#include "web/route.h"

/* Prometheus's text format. It reads no samples, so a scrape costs the same whatever is stored. */
int metrics_serve(struct call *call, struct response *response);
