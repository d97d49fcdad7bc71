/*
 * A JIT's /tmp/perf-PID.map: lines of "START SIZE NAME", in hex, appended as code is made. It can
 * grow for months, so memory holds an index of it, and names are read when they are asked for.
 */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"

struct perf_map_entry {
    uint64_t start, size;
    uint64_t name_hash;
    uint32_t name, name_size, line_end; /* within its block */
};

typedef VEC(struct perf_map_entry) perf_map_entries;

/* Some whole lines of the file. */
struct perf_map_block {
    uint64_t offset, size;
    uint64_t lowest, highest; /* of the addresses that they name */
    perf_map_entries entries; /* empty if they must be read again */
};

/* Empty when zeroed. */
struct perf_map {
    VEC(struct perf_map_block) blocks;
    size_t kept, first_kept; /* entries in memory, and the first block that has any */
    uint64_t parsed;         /* bytes of the file */
    bool is_in_long_line;    /* one that is being skipped */
    uint64_t inode, fingerprint;
    int fd; /* borrowed from the last update */
};

/* Catches up with the file, from its start if it has been rewritten. Answers read from `fd` too. */
void perf_map_update(struct perf_map *map, int fd);
/*
 * Answers INSPECT_NAMES for sorted addresses, as of a time when at least `certain` and at most
 * `possible` bytes had been written. Where that leaves a choice of names, it gives none.
 */
void perf_map_answer(const struct perf_map *map, uint64_t certain, uint64_t possible,
                     const uint64_t *addresses, size_t count, struct buffer *reply);
void perf_map_free(struct perf_map *map);
