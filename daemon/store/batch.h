/* What a recording gathered in one tick, on its way from the collector to the writer. */
#pragma once

#include "base/map.h"
#include "base/mem.h"
#include "format/schema.h"
#include "model/module.h"
#include "model/snapshot.h"
#include "model/task_event.h"
#include "store/losses.h"

/* The last row id given out for each table that the collector fills. */
struct row_ids {
    int64_t process, thread, task;
    int64_t segment; /* the first that is not an earlier daemon's */
};

/* Times are Unix nanoseconds, 0 where unknown. Names are raw bytes until they are written. */
struct process_row {
    int64_t id, parent_id, previous_id;
    uint32_t pid;
    const char *origin; /* a constant */
    char comm[COMM_SIZE];
    char *exe, *args, *script, *cgroup; /* owned; may be NULL */
    int64_t uid;                        /* or UNKNOWN */
    int exit_code;                      /* or UNKNOWN */
    int64_t started_ns, ended_ns, used_ns;
};

struct thread_row {
    int64_t id, process_id;
    uint32_t tid;
    char comm[COMM_SIZE];
    int64_t started_ns, ended_ns, used_ns;
};

struct task_row {
    int64_t id, process_id, thread_id;
    uint32_t pid, tid;
    char comm[COMM_SIZE];
    char *cgroup; /* owned; NULL for the process's, and empty if it is unknown */
    int64_t used_ns;
};

struct mapping_row {
    int64_t process_id, mapped_ns;
    uint64_t start, size, offset;
    struct module *module;
    int64_t module_id; /* the writer fills this in */
};

struct inheritance_row {
    int64_t process_id;
    struct snapshot *snapshot; /* a reference, until batch_drop_code */
    int64_t set_id, version;   /* the writer fills these in */
};

struct sample_row {
    int64_t time_ns, task_id;
    int64_t stack_id; /* the writer fills this in */
    uint64_t weight;
    uint32_t first_frame; /* in the batch's frames, leaf first */
    uint16_t frame_count;
    uint16_t cpu;
    uint8_t channel;
    uint8_t cut;
    bool is_detail; /* see SCHEMA_DETAILS */
};

struct count_row {
    int64_t time_ns;
    int64_t task_id; /* or 0 */
    int64_t value, enabled_ns, running_ns;
    int cpu; /* or -1 */
    uint8_t channel;
};

struct gap_row {
    const char *reason; /* a constant; NULL for no gap */
    int64_t start_ns, end_ns;
    const char *cause; /* a constant, or NULL */
};

/* A later one of the same start replaces it. */
struct burst_row {
    int64_t start_ns, end_ns;
    uint64_t frequency;
    char cause[160]; /* clean text */
};

struct batch {
    VEC(struct process_row) processes;
    VEC(struct thread_row) threads;
    VEC(struct task_row) tasks;
    VEC(struct mapping_row) mappings;
    VEC(struct inheritance_row) inheritances;
    VEC(struct sample_row) samples;
    VEC(struct code_address) frames;
    VEC(struct count_row) counts;
    VEC(struct burst_row) bursts;
    struct gap_row gap;
    int64_t closed_ns;   /* it holds no later sample */
    int64_t complete_ns; /* no later batch holds an earlier sample */
    bool is_continued;   /* it was split, and those two hold only with the last part */
    bool is_shed;
    bool renews_all;    /* it lists every process and thread that lives */
    bool commit_now;    /* without the usual delay */
    struct map modules; /* a reference to each that the rows mention */
    int64_t started_ns; /* when measuring began, in the one batch that says so */
    uint64_t taken;     /* samples that the kernel took, stored or not */
    struct losses losses;
};

typedef VEC(struct batch *) batch_list;

void batch_free(struct batch *batch);
/* Frees the frames and lets go of the modules, once the writer has interned them. */
void batch_drop_code(struct batch *batch);
void batch_hold(struct batch *batch, struct module *module);
void batch_add_process(struct batch *batch, const struct process_row *row);
void batch_add_sample(struct batch *batch, struct sample_row row, const struct code_address *frames,
                      size_t count);
/*
 * Cuts the batch into parts whose stacks have about `most_frames` each, and adds them to `parts`.
 * The first is the batch itself, and keeps all but the later samples.
 */
void batch_split(struct batch *batch, size_t most_frames, batch_list *parts);
size_t batch_metadata_rows(const struct batch *batch);
size_t batch_bytes(const struct batch *batch);
bool batch_is_empty(const struct batch *batch);
/* Leaves its losses and its times. */
void batch_free_rows(struct batch *batch);
