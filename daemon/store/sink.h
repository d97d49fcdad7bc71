/* One recording's rows between their arrival at the writer and their commit. */
#pragma once

#include "store/container_names.h"
#include "store/segment.h"
#include "store/store.h"

#define SINK_IN_FLIGHT_NS 2000000000LL /* a sample's way from the kernel to the writer */

struct sink_channel {
    int64_t id;
    uint64_t period;
};

struct sink {
    struct store *store;
    struct writer *writer;
    int64_t recording_id;
    struct store_totals *totals; /* NULL once `done` has been posted */
    VEC(struct sink_channel) channels;
    VEC(struct segment *) segments; /* the last takes new stacks; the others wait for names */

    atomic_uint unread_batches; /* submitted, and not yet wholly taken */
    batch_list batches;
    struct batch tally; /* only its counters */
    VEC(struct gap_row) gaps;
    size_t bytes;
    int64_t paused_ns; /* if it was resumed, when it had left off */
    bool follows_crash;
    int64_t stored_until;  /* where the latest batch ends, or the gap that it left */
    int64_t pending_since; /* `batches` hold nothing much older */
    char *unnamed_path;    /* a file whose names an earlier segment went without, or NULL */

    struct container_names containers;

    uint32_t owner_uid;
    bool is_confined;
    bool is_persistent; /* its end is only a pause */
    atomic_bool is_over_quota;

    const char *end_reason; /* set when it is to finish */
    int64_t stopped_ns;
    struct completion done;
};

typedef VEC(struct sink *) sink_list;

/* Writes the recording's row, within the caller's transaction. */
struct sink *sink_new(struct writer *writer, const struct recording_info *info);
void sink_free(struct sink *sink);
/* Takes over the batch, interns its stacks and asks for their names. */
void sink_take(struct sink *sink, struct batch *batch);

/* No more batches will come. */
void sink_close(struct sink *sink);

bool sink_has_changes(const struct sink *sink);
bool sink_awaits_names(const struct sink *sink);
/* A file whose names could not be read, or NULL. */
const char *sink_unnamed_path(const struct sink *sink);
struct sink_pending {
    int64_t samples, lost, truncated;
};
struct sink_pending sink_count_pending(const struct sink *sink);
/* Until sink_committed, a later call writes it all again. */
void sink_write(struct sink *sink);
void sink_committed(struct sink *sink);

static inline bool sink_is_ready_to_end(const struct sink *sink)
{
    return sink->end_reason && !sink_awaits_names(sink);
}

/* No row that is on its way to the file is much older than this. */
static inline int64_t sink_committed_until(const struct sink *sink)
{
    return sink->batches.len      ? sink->pending_since
           : sink->unread_batches ? sink->stored_until
                                  : INT64_MAX;
}

static inline struct sink *sink_find(const sink_list *sinks, int64_t recording_id)
{
    vec_each(sink, sinks)
        if ((*sink)->recording_id == recording_id)
            return *sink;
    return NULL;
}
