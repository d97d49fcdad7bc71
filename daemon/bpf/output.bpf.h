/* The program's maps, and how a sample's bytes get into its CPU's ring. */
#pragma once

#include "bpf/kernel.bpf.h"
#include "bpf/walk.bpf.h"

enum { PAGE = 4096, HINTS = 256, SEEN_CODE = 1 << 15, WATCHED_EVENTS = 128 };
/* What perf puts around a piece: registers, and a chain of the usual length. */
enum { RECORD_OVERHEAD = 768 };

/*
 * The working memory for one sample. An event's program has its CPU's first, since the kernel never
 * runs two of those at once. Tracing programs can be interrupted and preempted, and take the
 * others.
 */
struct scratch {
    struct capture_piece piece;
    /* Twice the size, since the verifier adds the largest offset to the largest length. */
    uint8_t bytes[2 * CAPTURE_PIECE_BYTES];

    uint64_t is_taken;
    bool has_failed;   /* a piece found no room */
    bool has_new_code; /* whose names should be read at once */
    uint64_t woken;    /* when the daemon last was */
    uint32_t pid;
    uint64_t use;
    uint64_t from, top; /* of the stack that is yet to be copied */
    uint64_t most_app_bytes;
    bool has_budget;
    int64_t budget;
    uint64_t budget_time;
    struct walk walk;
    uint64_t hints[HINTS];
    struct watched_event {
        uint64_t id, count, period;
        int64_t duration; /* of the program's run */
    } watched[WATCHED_EVENTS];
};

#define ARRAY(name, value_type, flags)          \
    struct {                                    \
        __uint(type, BPF_MAP_TYPE_ARRAY);       \
        __uint(map_flags, flags);               \
        __uint(max_entries, 1);                 \
        __uint(key_size, sizeof(uint32_t));     \
        __uint(value_size, sizeof(value_type)); \
    } name SEC(".maps")

struct seen_code {
    uint32_t hashes[SEEN_CODE];
};

/* The daemon sizes the first three by the CPUs. */
ARRAY(scratches, struct scratch, 0);
ARRAY(cpus, struct capture_cpu, BPF_F_MMAPABLE);
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, uint32_t);
    __type(value, uint32_t);
} rings SEC(".maps");
ARRAY(settings, struct capture_settings, BPF_F_MMAPABLE);
ARRAY(seen, struct seen_code, 0);

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, uint32_t);
    __type(value, struct interpreter_place);
} interpreters SEC(".maps");

/* Only to wake the daemon before a ring would. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} alarm SEC(".maps");

/* One sample in the making. */
struct output {
    void *context;
    struct scratch *scratch;
    struct capture_cpu *cpu;
};

static __always_inline void wake_daemon(void)
{
    uint64_t nothing = 0;
    bpf_ringbuf_output(&alarm, &nothing, sizeof(nothing), 0);
}

static __always_inline uint64_t output_room(const struct capture_cpu *cpu)
{
    uint64_t consumed = cpu->consumed, used = cpu->written - consumed;
    used = (int64_t)used < 0 ? 0 : used; /* a program was preempted before it could add its own */
    return cpu->capacity > used ? cpu->capacity - used : 0;
}

/* The piece's `size` bytes follow it. Returns whether it found room. */
static __always_inline bool output_write(void *context, struct capture_cpu *cpu,
                                         struct capture_piece *piece, uint64_t size)
{
    enum { NO_SPACE = -28 };
    piece->written = cpu->written + size + RECORD_OVERHEAD;
    long result =
        bpf_perf_event_output(context, &rings, BPF_F_CURRENT_CPU, piece, sizeof(*piece) + size);
    if (result == 0)
        __sync_fetch_and_add(&cpu->written, size + RECORD_OVERHEAD);
    else if (result != NO_SPACE)
        cpu->unplugged++;
    return result == 0;
}

static __always_inline void output_count_lost(struct capture_cpu *cpu, enum capture_kind kind)
{
    if (kind == CAPTURE_SAMPLE || kind == CAPTURE_WAIT || kind == CAPTURE_CALL ||
        kind == CAPTURE_HIT || kind == CAPTURE_ALLOCATION) {
        cpu->last_lost_time = bpf_ktime_get_ns();
        __sync_fetch_and_add(&cpu->lost, 1);
    } else {
        __sync_fetch_and_add(&cpu->lost_details, 1);
    }
    wake_daemon();
}

static __always_inline void output_flush(const struct output *output)
{
    struct scratch *scratch = output->scratch;
    struct capture_piece *piece = &scratch->piece;
    uint64_t size = piece->size;
    KEEP_BOUNDS(size);
    if (scratch->has_failed || size > CAPTURE_PIECE_BYTES)
        return;
    scratch->has_failed = !output_write(output->context, output->cpu, piece, size);
    piece->offset += piece->size;
    piece->size = 0;
}

/* Where the next bytes go, once there is room for so many. NULL if the sample is lost. */
static __always_inline uint8_t *output_reserve(const struct output *output, uint64_t size)
{
    struct scratch *scratch = output->scratch;
    if (scratch->piece.size + size > CAPTURE_PIECE_BYTES)
        output_flush(output);
    uint64_t used = scratch->piece.size;
    KEEP_BOUNDS(used);
    return scratch->has_failed || used > CAPTURE_PIECE_BYTES ? NULL : scratch->bytes + used;
}
