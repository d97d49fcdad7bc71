/*
 * How far each recording has been shipped. That is kept in ClickHouse, in the recording's row,
 * which is written after the rows that it speaks of. So it can be behind them but never ahead, and
 * a server that has lost its tables gets everything again.
 */
#pragma once

#include "base/map.h"
#include "db/db.h"
#include "push/shipper.h"

/* Stored as an array, so fields may only be added, at the end. */
struct place {
    int64_t shipped_ns;                   /* all rows before this were sent */
    int64_t accounted;                    /* samples before that: sent, or reported as expired */
    int64_t revision;                     /* the last that was taken up */
    int64_t redo_since_ns, redo_until_ns; /* what is left of it */
    /* Rows after shipped_ns can still change. If they were sent too: how the recording stood then
     * (negative while they are being sent), and how many samples they had. */
    int64_t tail_mark, tail_samples;
    int64_t first_ns;   /* where the host's rows began, when the recording was first seen */
    int64_t counted_ns; /* all counts before this were sent in a tail, or reported as expired */
    int64_t tail_ns;    /* while a tail is being sent, how far; else 0 */
    int64_t source;     /* see push/source.h; 0 from release 1 */
};

struct progress {
    struct place place;
    int64_t current_ns;          /* the server knows the recording as it was at this time */
    int64_t id;                  /* on the host */
    bool is_stored, is_complete; /* as the server had it when the round began */
    bool is_seen;                /* on the host, in this round */
};

/* A recording as the local database has it now. */
struct local {
    uint64_t key;
    int64_t id, started_ns, stopped_ns, updated_ns, expired_ns;
    int64_t samples, expired, lost;
    bool is_running, is_departed, is_counting;
    bool is_heir; /* `expired_ns` is only when it went on in a new database */
};

/* Fills a map from keys to `struct progress`, and makes the shipper's version later than theirs.
 */
int progress_fetch(struct shipper *shipper, struct map *all, struct error *error);
/* Reads a recording's row back, and fails unless it is of that version or a later one. */
int progress_confirm(struct shipper *shipper, uint64_t key, int64_t version, struct error *error);
/* Ends a recording that was not complete, and was deleted or lost with its database. */
int progress_close(struct shipper *shipper, uint64_t key, const struct progress *progress,
                   struct error *error);
void progress_free(struct map *all);
/* Adds the recording's row. `labels` are the host's, as KEY=VALUE, and end with NULL. */
int progress_add_row(struct shipper *shipper, sqlite3 *db, const struct local *local,
                     const struct progress *progress, char *const *labels, struct error *error);

/* Positive. It changes with every commit. */
static inline int64_t local_mark(const struct local *local)
{
    uint64_t sum = (uint64_t)local->updated_ns + local->samples + local->expired + local->lost;
    return (int64_t)((sum << 2) & INT64_MAX) | (local->is_running ? 1 : local->stopped_ns ? 2 : 3);
}

static inline bool progress_is_complete(const struct progress *progress, const struct local *local)
{
    return progress->place.tail_mark == local_mark(local);
}
