/* The kernel's side of one of the daemon's rings: room, losses and wake-ups follow its rules. */
#pragma once

#include "bench/replay/board.h"
#include "bench/replay/capture.h"
#include "pmu/record.h"

struct outlet {
    struct board_event *event;
    uint64_t id;
    struct perf_event_mmap_page *control;
    uint8_t *data;
    uint64_t size, head;
    uint64_t watermark, woken_at;
    uint64_t unreported; /* of the records that it has lost */
    int wake;
    int rings; /* of its board_cpu, when it was opened */
};

/* `daemon` is a pidfd. `phase` is any number, and decides how soon the first wake-up comes. */
struct outlet outlet_open(int daemon, struct board *board, int id, int owner_id, uint64_t phase);
void outlet_close(struct outlet *outlet);

/* Writes the record as if the main thread of `pid` had caused it now, or counts it as lost. */
void outlet_write(struct outlet *outlet, const struct captured *record, uint32_t pid);
/* The same for the BPF program's. Where that would cut a stack, it stays whole but is counted. */
void outlet_write_pieces(struct outlet *outlet, const struct captured *sample, uint32_t pid,
                         struct capture_cpu *cpu, uint64_t period);
