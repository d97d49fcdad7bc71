/* The kernel's records of a real program, kept in memory only: they hold its raw stacks. */
#pragma once

#include "base/mem.h"
#include "pmu/perf.h"

/* The kernel skips the part of a stack copy that lies beyond the stack, and so does this. */
struct captured {
    struct perf_event_header *header; /* the record's first `size` bytes, then its last `tail` */
    size_t size, tail;
    uint64_t stack_used;
    uint32_t pid;
    int64_t time;
    /* From BPF. */
    uint8_t *piece;        /* its struct capture_piece in the record, which is not aligned */
    struct captured *next; /* piece of the same sample */
};
typedef VEC(struct captured) captured_list;

/* One image of one process. Both lists are in order of time. */
struct program {
    struct perf_event_attr attr; /* of the samples */
    captured_list exec;          /* the exec, then the mappings */
    captured_list samples;
};

/* Runs a shell command until it has given `count` samples, and keeps its busiest process. */
struct program capture(const char *command, size_t count, bool by_bpf);
