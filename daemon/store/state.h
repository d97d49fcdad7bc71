/* The store's insides, shared by its thread (store.c, upkeep.c) and the calls that others make on
 * it (errands.c). */
#pragma once

#include "store/amendment.h"
#include "store/retention.h"

struct store {
    struct store_place *place;
    struct store_file file;
    struct writer writer;
    struct disk disk;
    struct retention retention;
    struct row_ids ids;
    pthread_t thread;
    sink_list sinks;
    amendment_list amendments;
    uint64_t user_bytes;
    struct completion lost;
    int64_t commit_due; /* 0 while nothing has changed */
    int64_t upkeep_rests_until;
    struct error missing_part; /* set from the loss of the -wal or -shm until there are new ones */
    int64_t reopened_at;
    int64_t file_check_due; /* 0 unless the watch has rung */
    bool has_pending_names, has_deletions, has_dead_recordings, upkeep_fails, is_lost, quitting;

    atomic_size_t waiting_bytes;
    atomic_bool has_backlog;           /* as much waits as the cap has room for in one commit */
    atomic_int_fast64_t trouble_since; /* 0 while writing works */
    pthread_mutex_t health_lock;
    struct store_health health;
};

/* After each transaction, with its result. */
void store_take_stock(struct store *store, int result);
/* Fails if nothing should be added to the file at present. */
int store_check_room(struct store *store, struct error *error);
/* Commits now, after making room. */
void store_catch_up(struct store *store);
/* One step of removing a recording, which returns whether it is gone; or with 0, of retention. */
int store_remove_some(struct store *store, int64_t recording_id);
int store_check_quota(struct store *store, uint32_t uid, struct error *error);
/* When there is upkeep to do, or 0. */
int64_t store_next_upkeep(const struct store *store);
/* One step of it. After a failure the next is due a little later. */
int store_keep_up(struct store *store);
void store_bury_dead(struct store *store);
