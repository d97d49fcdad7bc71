/* The store's insides, shared by its thread (store.c, maintenance.c) and the calls that others make
 * on it (requests.c). */
#pragma once

#include "store/retention.h"
#include "store/row_update.h"
#include "store/shedding.h"

struct store {
    struct store_place *place;
    struct store_file file;
    struct writer writer;
    struct disk disk;
    struct retention retention;
    struct row_ids ids;
    pthread_t thread;
    sink_list sinks;
    row_update_list updates;
    uint64_t user_bytes;
    struct completion lost;
    int64_t commit_due; /* 0 while nothing has changed */
    int64_t maintenance_retry_at;
    struct error missing_part; /* set from the loss of the -wal or -shm until there are new ones */
    int64_t reopened_at;
    int64_t file_check_due; /* 0 unless the watch has rung */
    bool has_pending_names, has_deletions, has_interrupted_recordings, maintenance_fails, is_lost,
        quitting;

    struct store_load load;
    pthread_mutex_t health_lock;
    struct store_health health;
};

/* After each transaction, with its result. */
void store_check_file(struct store *store, int result);
/* Fails if nothing should be added to the file at present. */
int store_check_room(struct store *store, struct error *error);
/* Commits now, after making room. */
void store_commit_now(struct store *store);
/* One step of removing a recording, which returns whether it is gone; or with 0, of retention. */
int store_remove_some(struct store *store, int64_t recording_id);
int store_check_quota(struct store *store, uint32_t uid, struct error *error);
/* When there is maintenance to do, or 0. */
int64_t store_next_maintenance(const struct store *store);
/* One step of it. After a failure the next is due a little later. */
int store_maintain(struct store *store);
void store_mark_interrupted(struct store *store);
