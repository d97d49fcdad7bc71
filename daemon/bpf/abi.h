/* What the BPF programs and the daemon say to each other. */
#pragma once

#include "base/stack.h"
#include "bpf/registers.h"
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
    /* Samples that one CPU can have in the making: an event's, and those of tracing programs. */
    CAPTURE_LEVELS = 4,
    CAPTURE_CHAIN = 48, /* kernel frames of a thread that is off its CPU */
    /* The shortest wait that has a `first` waking, and how long ago that may be. */
    CAPTURE_LEAST_QUEUING_NS = 200000,
    CAPTURE_LONGEST_QUEUING_MS = 1000,
};

/* What a record tells. All but the first come from tracing, and name their member of `detail`. */
enum capture_kind {
    CAPTURE_SAMPLE,     /* of a perf event */
    CAPTURE_WAKING,     /* waking: with the waker's stack, if that is one of the target's threads */
    CAPTURE_THROTTLING, /* wait: no stack; only `tid` and `throttled` are set */
    CAPTURE_WAIT_STACK, /* wait: for later ones to refer to by `stack`; likewise only the ids */
    CAPTURE_WAIT,       /* wait: its kernel chain comes in place of a stack */
    CAPTURE_CALL,       /* call */
    CAPTURE_HIT,        /* hit: of a uprobe */
    CAPTURE_ALLOCATION, /* block */
    CAPTURE_FREEING,    /* block: no stack */
    CAPTURE_KINDS,
};

/* A time off the CPU, or the part of one that has not been told yet. Ids are the daemon's. */
struct capture_wait {
    uint32_t pid, tid;
    int64_t since, until;
    int64_t woken, throttled; /* when it became runnable, and when its quota ran out; or 0 */
    uint64_t weight;          /* more than its length if it also stands for others */
    int64_t stack;            /* stands for its user stack; 0 for a thread of the kernel's */
    bool is_preempted;
};

enum waker_kind { WAKER_TARGET, WAKER_OUTSIDER, WAKER_SOFTIRQ, WAKER_INTERRUPT, WAKER_TIMER };

union capture_detail {
    struct capture_wait wait;
    struct {
        uint32_t pid, tid; /* of the thread that was woken */
        int64_t time;
        uint64_t weight;  /* how long it was blocked, or more if it also stands for others */
        uint32_t waker;   /* enum waker_kind */
        uint32_t softirq; /* the kernel's number for it */
        char comm[16];    /* of the waker */
        /*
         * A lock's waiters wake each other in turn, but all have waited for whoever released it
         * first. This is the time of that waking, which may be this one; or 0.
         */
        int64_t first;
    } waking;
    struct {
        int64_t number, length;
        uint32_t error; /* an errno, or 0 */
    } call;
    struct {
        uint32_t channel;
        uint64_t weight;
    } hit;
    struct {
        uint64_t address, weight;
        bool is_in_library; /* pmcd's own */
    } block;
};

/*
 * A sample's bytes are its application frames and then its stack. They come in one or more pieces,
 * each after this header in the raw part of a perf record. Only the last has all these fields.
 */
struct capture_piece {
    uint64_t sequence; /* of the sample, in its slot */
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
    uint32_t slot; /* a CPU and a level. Only the pieces of different slots can mingle */
    uint32_t kind;
    union capture_detail detail;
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
    uint64_t skipped;      /* periods for which the kernel did not run it */
    uint64_t shortened;    /* stacks that were cut for want of room */
    uint64_t unplugged;    /* samples lost because the ring's event was gone */
    uint64_t lost_details; /* wakings, throttlings and freeings, which are no samples */
    uint64_t untraced;     /* what a thread did while there was no room for its state */
    uint64_t allocator_hits;
};

/* Likewise; the daemon writes it. */
struct capture_settings {
    uint64_t stack_bytes;
    uint64_t use; /* how many recordings had the program before, whose seen code is new again */
    /* By pid: what to copy of a stack whose top is unknown, if the usual has proved too little. */
    uint32_t guesses[CAPTURE_GUESSES];

    /* For tracing. */
    uint32_t levels;
    enum { COVERS_LISTED, COVERS_CGROUP, COVERS_ALL } covers;
    uint32_t daemon_pid; /* whose system calls would each cause more */
    bool follows_threads, follows_processes, counts_by_task, omits_wakers;
    bool lists_states, claims_waits; /* for the next listing of threads */
    bool sees_resuming;              /* see waits.bpf.h */
    int64_t least_wait;
    uint64_t probe_period;
};

/* What the programs keep for each thread of the target. The daemon adds one that is all zero. */
struct traced_thread {
    /* Of its wait. `since` is 0 while it runs, and moves on when the daemon claims a part. */
    int64_t began, since, woken, throttled;
    uint64_t queue, queue_throttled_ns; /* its cgroup's run queue, as it was at the start */
    uint64_t cpu_time;                  /* the thread's own, likewise */
    int64_t wait_credit, waking_credit;
    uint64_t futex; /* of its latest wait that had a `first` waking */
    int64_t first_waking;
    int64_t stack, preempted_stack;
    int64_t came_in, ran; /* for how long since `preempted_stack` was copied */
    bool is_known, is_preempted, is_in_call;

    int64_t call_began, call;
    int64_t hit_credit;
    struct {
        uint64_t sp, weight, place; /* of the outermost call of the allocator */
        int64_t credit;
    } heap;
};

/* One thread of the target, as a listing finds it. */
struct listed_thread {
    uint32_t pid, tid;
    uint32_t state; /* the kernel's */
    uint32_t chain_bytes;
    bool is_on_cpu, has_memory, is_throttled;
    uint64_t switches;
    struct capture_wait claimed; /* its `since` is 0 if nothing was */
    struct registers registers;
    uint64_t thread_pointer, start_stack;
    uint64_t chain[CAPTURE_CHAIN];
};

/* A uprobe's cookie: the process that it is for, or 0 for any, and its channel or allocator_call.
 */
#define PROBE_COOKIE(pid, what) ((uint64_t)(pid) << 32 | (what))
enum allocator_call {
    ALLOCATOR_MALLOC,
    ALLOCATOR_CALLOC,
    ALLOCATOR_REALLOC,
    ALLOCATOR_MEMALIGN,
    ALLOCATOR_POSIX_MEMALIGN,
};

struct hit_key {
    uint32_t pid, tid, cpu, channel;
};
