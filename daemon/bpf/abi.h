/* What the BPF program and the daemon say to each other. */
#pragma once

#include "base/stack.h"
#include "model/interpreter.h"

enum {
    CAPTURE_PIECE_BYTES = 40 << 10, /* perf's records end at 64 KiB, with a chain and registers */
    CAPTURE_LARGEST_STACK = 1 << 20,
    CAPTURE_TOP_BYTES = 8192,
    CAPTURE_MAX_APP_FRAMES = 2 * STACK_MAX_FRAMES, /* each frame may end a run */
    CAPTURE_LARGEST_SAMPLE = CAPTURE_LARGEST_STACK + 2 * CAPTURE_TOP_BYTES +
                             (CAPTURE_MAX_APP_FRAMES + 8) * sizeof(struct app_frame),
    /* So much of any stack is copied, whatever the budget, and also if its top is unknown. */
    CAPTURE_USUAL_STACK = 32 << 10,
    CAPTURE_GUESSES = 1024,
};

/*
 * A sample's bytes are its application frames and then its stack. They come in one or more pieces,
 * each after this header in the raw part of a perf record. Only the last has all these fields.
 */
struct capture_piece {
    uint64_t sequence; /* of the sample, on its CPU */
    uint32_t offset, size;
    uint64_t written; /* see struct capture_cpu */
    uint64_t event_id, period;
    uint64_t stack_base;
    uint64_t top_base, top_size; /* a second part of the stack, whose bytes come last */
    uint64_t resume_pc;          /* see struct user_state */
    uint64_t root; /* of the interpreter that the frames are from; 0 if none was known */
    uint32_t app_bytes;
    uint8_t is_last;
    uint8_t stack_cut; /* enum cut: why the stack may go on above the copy */
    uint8_t app_cut;   /* likewise for the application frames */
    uint8_t flags;
};
enum {
    CAPTURE_TOP_IS_GUESSED = 1 << 0,
    CAPTURE_HAS_HOLES = 1 << 1,
    CAPTURE_RESUME_IS_FULL = 1 << 2
};

/* In memory that the two share. Counts only grow, and times are monotonic. */
struct capture_cpu {
    /* The daemon writes these. */
    uint64_t capacity; /* of the ring */
    uint64_t consumed; /* `written`, as the last piece that it read had it */
    /* The program writes these. */
    uint64_t written; /* bytes, reckoned generously */
    uint64_t lost, last_lost_time;
    uint64_t skipped;   /* periods for which the kernel did not run it */
    uint64_t shortened; /* stacks that were cut for want of room */
    uint64_t unplugged; /* samples lost because the ring's event was gone */
};

/* Likewise; the daemon writes it. */
struct capture_settings {
    uint64_t stack_bytes;
    uint64_t use; /* how many recordings had the program before, whose seen code is new again */
    /* By pid: what to copy of a stack whose top is unknown, if the usual has proved too little. */
    uint32_t guesses[CAPTURE_GUESSES];
};
