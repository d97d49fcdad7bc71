/* A perf ring buffer, read in place. */
#pragma once

#include "base/cursor.h"
#include "pmu/perf.h"

/* A record's size is 16 bits. */
enum { RING_LARGEST_RECORD = 1 << 16 };

/* Closed when zeroed. */
struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size, tail;
    int fd; /* of the dummy event that owns it; poll this, and redirect events to it */
    int cpu;
};

struct ring_record {
    struct perf_event_header header;
    struct cursor body;
};

/* Polling wakes once `wake_bytes` have been written. -ENOMEM means that a smaller ring may fit. */
int ring_open(struct ring *ring, struct perf_place place, uint64_t size, uint32_t wake_bytes);
/* The same for an event that writes records of its own. */
int ring_open_event(struct ring *ring, struct perf_event_attr attr, struct perf_place place,
                    uint64_t size);
void ring_close(struct ring *ring);
/* Of all that are open. */
uint64_t ring_locked_bytes(void);

static inline uint64_t ring_head(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/*
 * Reads the next record before `head`, copying it to `scratch` only if it wraps around. The record
 * is valid until ring_release. Returns 1, 0 at the end, or -EBADMSG after skipping to `head`.
 */
int ring_next(struct ring *ring, uint64_t head, uint8_t scratch[RING_LARGEST_RECORD],
              struct ring_record *record);

/* Whether a record of this size may have found no room since the last ring_release. */
static inline bool ring_has_filled(const struct ring *ring, uint64_t record_size)
{
    return ring_head(ring) - ring->control->data_tail + record_size > ring->size;
}

/* Gives the kernel back what has been read. */
static inline void ring_release(struct ring *ring)
{
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
