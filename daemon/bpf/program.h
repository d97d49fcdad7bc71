/* The BPF program in capture.bpf.c as the daemon sees it. Each recording has its own. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/scope.h"
#include "bpf/tracer.h"

struct capture_program;

struct capture_needs {
    uint32_t stack_bytes; /* the most that it copies of a stack */
    bool samples_events;  /* of perf's; must be set unless it traces */
    unsigned tracing;     /* bits of enum tracing */
};

/* An error's cause speaks of BPF as "it". */
int capture_program_load(struct capture_needs needs, struct capture_program **program,
                         struct error *error);
/* Takes NULL. All events that it was attached to must be closed. */
void capture_program_free(struct capture_program *program);
DEFINE_CLEANUP(struct capture_program *, capture_program_free)

struct tracer *capture_program_tracer(struct capture_program *program);
/* For PERF_EVENT_IOC_SET_BPF. */
int capture_program_fd(const struct capture_program *program);
/* From now on it writes to this event's ring on that CPU. */
int capture_program_set_ring(struct capture_program *program, int cpu, int fd, uint64_t size);
volatile struct capture_cpu *capture_program_cpu(const struct capture_program *program, int cpu);

/* Readable once the program has asked for a pass, until that is acknowledged. */
int capture_program_alarm(const struct capture_program *program);
void capture_program_acknowledge(struct capture_program *program);

/* Has it copy that process's application frames; with NULL, no longer. */
int capture_program_set_interpreter(struct capture_program *program, uint32_t pid,
                                    const struct interpreter_place *place);
/* So much of a stack whose top it could not find was too little: it takes more from now on. */
void capture_program_guess_more(struct capture_program *program, uint32_t pid, uint64_t copied);
