/* The database's one writer: a thread that takes batches and commits about once a second. */
#pragma once

#include <sys/types.h>

#include "config/config.h"
#include "inspect/inspector.h"
#include "store/batch.h"
#include "store/file.h"
#include "store/history.h"

struct store;
struct sink; /* one recording's way into the store */

/* `lost` is posted if the file turns out damaged, or is taken away. It must then be opened anew. */
int store_open(struct store_place *place, const struct config *config, struct inspector *names,
               struct completion lost, struct store **store, struct error *error);
/* Every sink must have been finished. Returns a failure if something could not be written. */
int store_close(struct store *store);
void store_configure(struct store *store, const struct config *config);
/* For a reader that has found the file damaged. */
void store_report_damage(struct store *store, const struct error *damage);
/* The writer makes this call when it gets to it, which shows that it is alive. */
void store_ping(struct store *store, mailbox_call *call, void *argument);
struct row_ids store_row_ids(const struct store *store);

/* Whether an earlier daemon left any. */
bool store_has_pending_names(const struct store *store);
const char *store_boot_id(const struct store *store);

struct store_health {
    struct error write_error; /* why writing fails at present; the code is 0 if it does not */
    struct error shortage;    /* likewise, why there is no room */
    uint64_t file_bytes, free_bytes; /* after the latest commit */
    struct history_reach reach;
    uint64_t losses[LOSS_KINDS];
};
struct store_health store_health(struct store *store);

struct channel_info {
    const char *event, *unit;
    uint64_t frequency, period; /* 0 if it varies, or does not apply */
    double scale;               /* what one count is in `scaled_unit`; 0 for a mere count */
    const char *scaled_unit;
    bool is_unsupported;
};

struct label {
    const char *key, *value;
};

/* Clean text, borrowed for the call. */
struct recording_info {
    const char *name, *kind, *target, *call_graph, *tracking;
    const char *capture; /* NULL unless it is "bpf" */
    uint32_t owner_uid, stack_bytes;
    int64_t started_ns, interval_ns;
    bool is_confined;
    const uint8_t *request; /* packed, if it is persistent */
    size_t request_size;
    int64_t resumed_id; /* or 0 for a new one */
    VEC(struct channel_info) channels;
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
int store_begin(struct store *store, const struct recording_info *info, struct store_totals *totals,
                struct sink **sink, struct error *error);
/* Takes over the batch. Returns false if its rows had to be shed because too much is waiting. */
bool store_submit(struct sink *sink, struct batch *batch);
/* Whether the recordings of a confined owner have outgrown `user_size`. */
bool store_is_over_quota(const struct sink *sink);
/* `done` is posted once all is named and committed. `reason` is a constant. A persistent recording
 * is left paused. */
void store_finish(struct sink *sink, int64_t stopped_ns, const char *reason,
                  struct completion done);

/*
 * Says why a paused recording is not running, and with `for_good` ends it. It waits for the first
 * try; after a failure, that goes with a later commit.
 */
int store_note_pause(struct store *store, int64_t recording_id, const char *reason, bool for_good,
                     struct error *error);

/* Runs `work` on the writer, in a transaction of its own, and waits for that. */
int store_transact(struct store *store, void (*work)(struct writer *writer, void *argument),
                   void *argument, struct error *error);
struct inspector *store_names(const struct store *store);

/* For what comes up after the start. These are kept until they have been written. */
void store_add_notice(struct store *store, int64_t recording_id, const char *text);
void store_set_tracking(struct store *store, int64_t recording_id, const char *tracking);
void store_set_exit_code(struct store *store, int64_t recording_id, int exit_code);

/*
 * Removes a recording that is not running, in steps that let others write, and waits for that. A
 * failure leaves it as it was. STORE_DELETE_PENDING means that it is gone, but for the reason in
 * `error` some of its rows are removed only later.
 */
enum { STORE_DELETE_PENDING = 1 };
int store_delete(struct store *store, int64_t recording_id, struct error *error);
