/*
 * Interns the stacks, frames and names of one stretch of one recording. A segment is bounded and
 * then replaced, which keeps memory flat and lets old stacks expire with their samples.
 * Its things are numbered from 1; number n has the row id first_id + n - 1.
 */
#pragma once

#include "base/intern.h"
#include "format/stack_encoder.h"
#include "store/batch.h"
#include "store/mapping_sets.h"
#include "store/writer.h"

struct segment_module {
    int64_t id;
    enum module_kind kind;
    char *name, *path, *build_id; /* clean text */
    const char *runtime;          /* a constant, or NULL */
    int64_t size, mtime_ns;
    uint32_t map_pid, map_uid; /* of generated code: whose perf map could name it */
    bool changed;
};

struct segment_frame {
    uint64_t address;
    int64_t first_ns; /* no sample that has it is much older */
    uint32_t module;
    uint32_t function, source; /* symbols, or 0 */
    uint32_t line, start_line;
    uint32_t outer;     /* the frame that this one is inlined into, or 0 */
    int64_t foreign_id; /* if it stands for a row of another segment */
    bool is_outer, is_named, changed;
};

/* Code that has not been asked about yet. Frame 0 stands for the module itself. */
struct nameless {
    struct code_address at;
    uint32_t module, frame;
};

struct new_stack {
    uint32_t leaf, base;
    uint32_t callers; /* an offset into the segment's text */
    uint16_t shared;
    uint8_t cut;
};

struct segment {
    struct writer *writer;
    int64_t recording_id, first_id;
    int64_t opened;            /* monotonic */
    int64_t first_ns, last_ns; /* of its samples */
    uint64_t bytes;            /* roughly, of its rows */
    bool is_supplement, is_stored_as_pending;

    VEC(struct segment_module) modules;
    VEC(struct segment_frame) frames;
    struct stack_encoder stacks;
    struct intern symbols;
    struct map module_numbers, frame_numbers;
    struct mapping_sets mapping_sets;

    /* Not yet committed: */
    VEC(struct new_stack) new_stacks;
    struct buffer callers;
    VEC(uint32_t) changed_frames;
    size_t symbols_written;
    uint64_t written_bytes;
    uint64_t dropped_names; /* for which it had no room */
    char *notice;
    bool changed;

    VEC(struct nameless) nameless; /* its modules are borrowed until naming_ask */
    VEC(struct nameless) unmapped; /* generated code that its perf map may yet name; references */
    int64_t next_retry;
    bool is_closing;
    uint32_t failed_module; /* one whose names have been given up, or 0 */
    unsigned awaited;       /* inspections under way */
};

struct segment *segment_new(struct writer *writer, int64_t recording_id);
void segment_free(struct segment *segment);
/* A full one takes no more stacks; a stale one should be replaced at a good moment. */
bool segment_is_full(const struct segment *segment);
bool segment_is_stale(const struct segment *segment, int64_t now);

/* These return row ids. `frames` has the leaf first, and at least that. */
int64_t segment_add_module(struct segment *segment, struct module *module);
int64_t segment_add_stack(struct segment *segment, const struct code_address *frames, size_t count,
                          enum cut cut, int64_t time_ns);

/* For naming.c. These return numbers, or 0 if there is nothing to add or no room. */
uint32_t segment_add_symbol(struct segment *segment, const char *raw_name);
uint32_t segment_add_inlined(struct segment *segment, struct segment_frame frame);
uint32_t segment_add_owner(struct segment *segment, enum module_kind kind, const char *raw_name,
                           const char *runtime);
void segment_note_damaged_dump(struct segment *segment, const char *raw_path);
void segment_touch_frame(struct segment *segment, uint32_t frame);

/* No sample before this time reads differently for what is not yet committed. */
int64_t segment_oldest_change(const struct segment *segment);
/* Writes what changed. Until segment_committed, a later call writes it all again. */
void segment_write(struct segment *segment);
void segment_committed(struct segment *segment);
