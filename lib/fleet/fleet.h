/* Profiles from ClickHouse, for the query core's views. */
#pragma once

#include "fleet/clickhouse.h"
#include "query/profile.h"

struct fleet {
    struct clickhouse *server;
    const char *hosts;   /* a glob, or NULL */
    char *const *labels; /* KEY=VALUE; a recording must have them all */
    size_t label_count;
};

/* A query_caller's fill_profile, with a `struct fleet` as its context. The filter's recording is a
 * name, or "" for all. */
int fleet_fill_profile(struct profile *profile, const struct query *query,
                       const Pmcd__Filter *filter);

/* Keeps a string of a row as clean text, whoever wrote it. "" is 0. */
uint32_t fleet_keep(struct selection *selection, struct cursor text);
