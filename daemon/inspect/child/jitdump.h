/*
 * A JIT's jit-PID.dump, as perf's jitdump specification has it: records of when code was loaded or
 * moved, with its name and perhaps its lines. Memory holds an index, and the rest is read when it
 * is asked for.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/mem.h"

/* Empty when zeroed. */
struct jitdump {
    VEC(struct jitdump_code) codes; /* in the file's order */
    uint64_t parsed;                /* bytes of the file */
    uint64_t lines, lines_for;      /* the latest record of lines, and the address that it is for */
    bool has_other_clock, has_dropped, is_damaged;
    int fd; /* borrowed from the last update */
};

/* Catches up with the file. Answers read from `fd` too. */
void jitdump_update(struct jitdump *dump, int fd);
/*
 * Answers INSPECT_NAMES for sorted addresses, as of some moment between two monotonic times. Where
 * that leaves a choice of names, it gives none, and so it does for all once the file is damaged.
 */
void jitdump_answer(const struct jitdump *dump, uint64_t since, uint64_t until,
                    const uint64_t *addresses, size_t count, struct buffer *reply);
void jitdump_free(struct jitdump *dump);
