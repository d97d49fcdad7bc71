/* The database's one writer: a thread that takes batches and commits about once a second. */
#pragma once

#include <sys/types.h>

#include "inspect/inspector.h"
#include "store/batch.h"

struct store;
struct sink; /* one recording's way into the store */

int store_open(const char *path, mode_t mode, struct inspector *names, struct store **store,
               struct error *error);
/* Every sink must have been finished. Returns a failure if something could not be written. */
int store_close(struct store *store);
struct row_ids store_row_ids(const struct store *store);
/* The size of the files after the latest commit. */
uint64_t store_bytes(const struct store *store);
/* Why writing fails at present; the code is 0 if it does not. */
struct error store_trouble(struct store *store);

struct channel_facts {
    const char *event, *unit;
    uint64_t frequency, period; /* 0 if it varies, or does not apply */
};

struct label {
    const char *key, *value;
};

/* Clean text, borrowed for the call. */
struct recording_facts {
    const char *name, *kind, *target, *call_graph, *tracking;
    uint32_t owner_uid, stack_bytes;
    int64_t started_ns;
    VEC(struct channel_facts) channels;
    VEC(struct label) labels;
    VEC(const char *) notices;
};

/* What has been committed. The writer updates it until the sink is finished. */
struct store_totals {
    int64_t recording_id;
    atomic_uint_fast64_t samples, lost, truncated;
    atomic_bool incomplete; /* it finished with rows that could not be written yet */
};

/* Adds the recording's row, and waits for that. */
int store_begin(struct store *store, const struct recording_facts *facts,
                struct store_totals *totals, struct sink **sink, struct error *error);
/* Takes over the batch. Returns false if its rows had to be shed because too much is waiting. */
bool store_submit(struct sink *sink, struct batch *batch);
/* `done` is posted once all is named and committed. `reason` is a constant. */
void store_finish(struct sink *sink, int64_t stopped_ns, const char *reason,
                  struct completion done);

struct writer;
/* Runs `work` on the writer, in a transaction of its own, and waits for that. */
int store_transact(struct store *store, void (*work)(struct writer *writer, void *argument),
                   void *argument, struct error *error);
struct inspector *store_names(const struct store *store);

/* For what comes up after the start. */
void store_add_notice(struct store *store, int64_t recording_id, const char *text);

/* Removes a recording that is not running, in steps that let others write, and waits for that. */
int store_delete(struct store *store, int64_t recording_id, struct error *error);
