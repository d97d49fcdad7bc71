/* A JIT's /tmp/perf-PID.map: lines of "START SIZE NAME", in hex, appended as code is made. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/mem.h"

struct perf_map_entry {
    uint64_t start, size;
    uint64_t line_end; /* its offset in the file */
    size_t name;       /* an offset into `names` */
};

/* Empty when zeroed. */
struct perf_map {
    VEC(struct perf_map_entry) entries;
    struct buffer names;
    uint64_t parsed; /* bytes of the file */
    uint64_t inode, fingerprint;
};

/* Takes the whole lines of `text`, which is what follows the bytes parsed so far. */
void perf_map_parse(struct perf_map *map, struct cursor text);
/* Catches up with the file, from its start if it has been rewritten. */
void perf_map_update(struct perf_map *map, int fd);
/*
 * Answers INSPECT_NAMES for sorted addresses, as of a time when at least `certain` and at most
 * `possible` bytes had been written. Where that leaves a choice of names, it gives none.
 */
void perf_map_answer(const struct perf_map *map, uint64_t certain, uint64_t possible,
                     const uint64_t *addresses, size_t count, struct buffer *reply);
void perf_map_free(struct perf_map *map);
