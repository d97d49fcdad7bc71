/*
 * What the BPF program, the daemon and the inspectors agree on about interpreters. It is plain
 * data, and includes only what the BPF program can.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RUNTIME_LAYOUT_WORDS = 96, RUNTIME_RANGES = 4 };

/* Where one runtime's build keeps things. Only that runtime's own code knows what the words mean.
 */
struct runtime_layout {
    uint32_t words[RUNTIME_LAYOUT_WORDS];
};

/* Offsets in a file; empty if both are 0. */
struct offset_range {
    uint64_t start, end;
};

static inline bool offset_is_in(uint64_t offset, const struct offset_range ranges[RUNTIME_RANGES])
{
    for (unsigned i = 0; i < RUNTIME_RANGES; i++)
        if (offset >= ranges[i].start && offset < ranges[i].end)
            return true;
    return false;
}

/* What an inspector has found a program or library to be. */
struct runtime_description {
    uint32_t number; /* in runtime/list.h, from 1 */
    /* Its root is the variable from which all its state can be reached. That lies `root_distance`
     * bytes after the code at this offset, wherever the file is loaded. */
    uint64_t code_offset;
    int64_t root_distance;
    struct offset_range loops[RUNTIME_RANGES];      /* the function that runs interpreted code */
    struct offset_range collectors[RUNTIME_RANGES]; /* the one that collects garbage, if known */
    struct offset_range builtins; /* compiled by the runtime itself, but part of its file */
    struct runtime_layout layout;
    char problem[200]; /* why its frames cannot be had; empty if they can */
};

/* One process that runs such a file. */
struct interpreter_place {
    uint64_t root; /* an address in it */
    uint32_t number;
    struct runtime_layout layout;
};

enum app_frame_kind {
    APP_CODE,
    /*
     * The frames since the last of these are a run: one native frame runs them all. That is the one
     * whose part of the stack has the address `code` or, if that is 0, the next of the `loops`.
     */
    APP_END_OF_RUN,
    APP_END_OF_CALL,  /* the same, for frames that native code has called with no loop between */
    APP_END_OF_STACK, /* those that follow are on another native stack, as a fiber's callers are */
    APP_COLLECTING,   /* the thread is collecting garbage */
    APP_CLOSURE,      /* no frame: what a closure on the stack stands for, which lasts longer */
    APP_EPOCHS,       /* no frame: `details` are the process's epochs */
    APP_COMPILED,     /* only in a question: the compiled code at the address `code` */
};

/*
 * Counters in a runtime that compiles. As long as one keeps its value, no code, or no function,
 * that has run under that value gives its address to another.
 */
enum { EPOCH_OF_CODE, EPOCH_OF_FUNCTIONS, EPOCHS };

/* An interpreter's frame as the BPF program found it. A sample has them innermost first. */
struct app_frame {
    uint64_t code;        /* the address of what runs */
    uint64_t details[2];  /* anything else that its name depends on */
    uint64_t fingerprint; /* of its names, so that other code at that address is not mistaken */
    uint32_t position;    /* in its line table or, if it has none, the line itself */
    uint32_t kind;
};
