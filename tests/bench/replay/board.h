/* What the daemon's stand-in for the kernel tells the feeder, through a file that both map. */
#pragma once

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi.h"

#define BOARD_VARIABLE "PMCD_REPLAY_BOARD"
enum { BOARD_CPUS = 256, BOARD_EVENTS = 8192 };

/* Its index is its id, and the daemon's descriptor of the eventfd that stands for it. */
struct board_event {
    struct perf_event_attr attr;
    bool is_open;
    atomic_bool is_enabled;
    int cpu;
    int output;          /* the event whose ring it writes to, or 0 */
    int memory;          /* if it owns a ring, the daemon's descriptor of that */
    uint64_t ring_bytes; /* with the control page */
    atomic_uint_fast64_t lost;
};

/* What the BPF program knows of a CPU. */
struct board_cpu {
    struct capture_cpu shared;
    atomic_int ring;  /* the event that it writes to */
    atomic_int rings; /* how many it has been given */
};

struct board {
    struct board_event events[BOARD_EVENTS];
    struct board_cpu cpus[BOARD_CPUS];
};

/* Maps the file, which it creates if need be, or ends the program. */
struct board *board_open(const char *path);

/* Ends the program, naming `what` and errno, unless `condition` holds. */
#define need(condition, what) ((condition) ? (void)0 : give_up(what))
_Noreturn void give_up(const char *what);
