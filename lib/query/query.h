/* What all parts of the query core share: who asks, with which limits, and where replies go. */
#pragma once

#include "db/db.h"
#include "wire/wire.h"

struct profile;
struct query;
/* Either may be NULL. */
struct query_caches {
    struct sample_cache *samples;
    struct stack_cache *stacks;
};

/* What the caller's users know these by, for errors. */
struct query_terms {
    const char *since, *until, *memory_limit;
    bool can_read_file; /* themselves, which lifts the limits */
};

struct query_caller {
    uint32_t uid;
    const struct query_terms *terms; /* NULL for those of pmcctl and pmcd.conf */
    bool is_confined;                /* to the recordings that they own, and without SQL */
    int64_t statement_ns;            /* how long the caller's own SQL may run; 0 for no limit */
    uint64_t memory_bytes;           /* for that, or for one profile; likewise */
    int64_t unread_ns; /* how long replies may go on coming from one transaction; likewise */
    bool (*is_cancelled)(void *context); /* may be NULL; called from any thread */
    void *context;
    bool writer_is_gone; /* so what the file calls running was interrupted */
    struct query_caches caches;
    sqlite3 *base_db; /* if set, the base of a comparison is read from here */
    /* If set, samples come from here and not from the database. It also sets up the selection. */
    int (*fill_profile)(struct profile *profile, const struct query *query,
                        const Pmcd__Filter *filter);
};

/* Makes statements on `db` end when the caller is cancelled. */
void query_watch(sqlite3 *db, const struct query_caller *caller);

/* What the parts of the core pass around. */
struct query {
    sqlite3 *db;
    const struct query_caller *caller;
    const struct reply_sink *sink;
    struct error *error;
};

int query_send(const struct query *query, const Pmcd__Reply *reply);
/* Fails if what is built from a profile, or in place of one, has grown too large for the caller. */
int query_check_view(const struct query *query, uint64_t bytes);
/* The error for that. `needs` is such as "the profile needs more than". */
int query_refuse_memory(const struct query *query, const char *needs);
const struct query_terms *query_terms(const struct query *query);
