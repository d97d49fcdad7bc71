/* How much room the database takes, how much it may, and whether it can be written to now. */
#pragma once

#include "config/config.h"
#include "db/wal_demand.h"
#include "store/writer.h"

/* The caller sets `limits`, and zeroes the rest. All are in bytes. */
struct disk {
    struct retention_limits limits;

    uint64_t files;         /* the database and its WAL */
    uint64_t pages, used;   /* of the database: all of it, and what holds rows */
    uint64_t free, reserve; /* of the filesystem: what is left, and what must stay */
    uint64_t cap;           /* for `files`, by whichever limit is lower; UINT64_MAX for none */
    uint64_t wal_allowance;
    /* After the cap has fallen, commits may go on below this, which follows `used` downwards. */
    uint64_t ceiling;
    int64_t shrink_due; /* 0 unless the file has pages that only a checkpoint can give back */
    bool is_pinned;     /* a reader keeps the WAL from being reused */
    struct wal_demand hold_back, end_old;
};

/* Between transactions. It also fits the WAL, and the writer's steps, to the cap. */
void disk_measure(struct disk *disk, struct writer *writer);
/* Copies the WAL into the file, which shrinks only then, unless a reader is in the way. */
bool disk_checkpoint(struct writer *writer);
/* The same, but the WAL keeps its blocks for the next commit, and readers get a second to leave. */
bool disk_rewind_wal(struct writer *writer);
/*
 * After disk_measure. If readers have let the WAL use up its room, this asks ours to make way and
 * waits a few seconds for all, while new rows stay in the mailbox. If that works, `hold_back`
 * stays raised for the caller to withdraw; if not, `end_old` does until there is room again.
 */
void disk_await_readers(struct disk *disk, struct writer *writer);

/* These fail if writing must wait. */
int disk_check_wal(const struct disk *disk, struct error *error);
int disk_check_reserve(const struct disk *disk, struct error *error);

/* What `pages` must stay within. */
static inline uint64_t disk_budget(const struct disk *disk)
{
    return disk->cap - disk->wal_allowance;
}
