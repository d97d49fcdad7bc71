#include "source/bpf_samples.h"

#include <sys/epoll.h>

#include "base/clock.h"
#include "pmu/capture.h"
#include "source/bpf_pieces.h"

/* A rate is judged over at least so long, and a ring that cannot be had is not tried again sooner.
 */
static const int64_t shortest_window = 20 * MILLISECOND, retry_pause = SECOND;
static const int64_t shrink_after = MINUTE;

/* What is known of one CPU's ring. */
struct cpu_state {
    uint64_t head;
    struct capture_cpu marked, counted; /* the program's figures: at the mark, and dealt with */
    int64_t last_time;                  /* of the latest sample */
    int64_t window_began;
    uint64_t written_before_window;
    int64_t last_needed; /* when a quarter of its size would not have done */
    int64_t retry_at;
    /* The one before this. A run of the program that had begun may still have written there. */
    struct ring former;
    uint64_t former_head;
    int64_t replaced;
};

struct bpf_samples {
    struct source source;
    struct source *perf_samples;
    int epoll; /* of the rings, which come and go */
    struct bpf_pieces pieces;
    struct traced_taker takers[CAPTURE_KINDS];
    int64_t marked, marked_before;
    struct cpu_state cpus[]; /* in the order of the contexts' CPUs */
};

static const struct plan *plan_of(const struct bpf_samples *samples)
{
    return samples->source.contexts->plan;
}

static void watch(const struct bpf_samples *samples, int operation, int fd)
{
    /* If this fails the next tick still drains it. */
    epoll_ctl(samples->epoll, operation, fd, &(struct epoll_event){.events = EPOLLIN});
}

static void list_descriptors(const struct source *source, fd_list *fds)
{
    vec_add(fds, ((const struct bpf_samples *)source)->epoll);
}

static void mark(struct source *source)
{
    struct bpf_samples *samples = (struct bpf_samples *)source;
    const ring_set *rings = &source->contexts->cpus;
    capture_program_acknowledge(plan_of(samples)->program);
    samples->marked_before = samples->marked;
    samples->marked = clock_monotonic();
    for (size_t i = 0; i < rings->len; i++) {
        struct cpu_state *state = &samples->cpus[i];
        state->marked = *capture_program_cpu(plan_of(samples)->program, rings->at[i].tasks.cpu);
        state->former_head = state->former.control ? ring_head(&state->former) : 0;
        state->head = rings->at[i].copies.control ? ring_head(&rings->at[i].copies) : 0;
    }
}

static void take_sample(struct bpf_samples *samples, const struct capture_piece *piece,
                        struct sample *sample)
{
    struct source *source = &samples->source;
    const struct pmu_event *event = contexts_event(source->contexts, piece->event_id);
    if (!pipeline_covers(source->pipeline, sample->time))
        return;
    const struct traced_taker *taker = &samples->takers[piece->kind];
    if (taker->take) {
        /* Its kernel chain leads only to the tracepoint. */
        sample->kernel_chain = (struct cursor){0};
        sample->in_kernel = sample->in_guest = sample->chain_is_full = false;
        sample->ip = sample->user.registers[ARCH_PC];
        taker->take(taker->source, &piece->detail, sample);
        return;
    }
    if (!event) {
        pipeline_count_lost(source->pipeline, LOSS_MALFORMED, 1, sample->time, sample->time);
        return;
    }
    if (event->variants.at->attr.sample_type & PERF_SAMPLE_PERIOD)
        sample->weight = piece->period;
    perf_samples_hand_over(samples->perf_samples, event, sample);
}

static void drain_ring(struct bpf_samples *samples, struct cpu_state *state, struct ring *ring,
                       uint64_t head)
{
    const struct plan *plan = plan_of(samples);
    struct pipeline *pipeline = samples->source.pipeline;
    uint64_t sample_type = capture_sample_type(plan);
    struct ring_record record;
    while (ring_next(ring, head, pipeline->shared->scratch, &record) > 0) {
        if (record.header.type != PERF_RECORD_SAMPLE)
            continue;
        struct capture_piece piece;
        struct sample sample;
        enum bpf_piece_result result = bpf_pieces_take(&samples->pieces, &record, sample_type,
                                                       plan->max_chain, &piece, &sample);
        sample.cpu = ring->cpu;
        if (result == BPF_PIECE_SAMPLE)
            take_sample(samples, &piece, &sample);
        else if (result == BPF_PIECE_MALFORMED &&
                 piece.is_last) /* it began in the ring before this one */
            pipeline_count_lost(pipeline, LOSS_RING_FULL, 1, sample.time, sample.time);
        state->last_time = MAX(state->last_time, sample.time);
        volatile struct capture_cpu *shared = capture_program_cpu(plan->program, ring->cpu);
        shared->consumed = MAX(shared->consumed, piece.written);
        ring_release(ring);
    }
    ring_release(ring);
}

static void count_missed(struct bpf_samples *samples, const struct cpu_state *state)
{
    struct pipeline *pipeline = samples->source.pipeline;
    int64_t until = MIN((int64_t)state->marked.last_lost_time, pipeline->ended);
    if (state->marked.lost > state->counted.lost)
        pipeline_count_lost(pipeline, LOSS_RING_FULL, state->marked.lost - state->counted.lost,
                            MIN(MAX(state->last_time, samples->marked_before), until), until);
    until = MIN(samples->marked, pipeline->ended);
    if (state->marked.skipped > state->counted.skipped)
        pipeline_count_lost(pipeline, LOSS_BPF_SKIPPED,
                            state->marked.skipped - state->counted.skipped,
                            MIN(samples->marked_before, until), until);
    if (state->marked.lost_details > state->counted.lost_details)
        pipeline_count_lost(pipeline, LOSS_DETAILS,
                            state->marked.lost_details - state->counted.lost_details,
                            MIN(samples->marked_before, until), until);
}

/* The least that the ring should have, by what has just gone through it. */
static uint64_t needed_size(struct bpf_samples *samples, struct cpu_state *state, uint64_t size)
{
    uint64_t needed = 0;
    int64_t window = samples->marked - state->window_began;
    if (window >= shortest_window) {
        uint64_t bytes = state->marked.written - state->written_before_window;
        /* A third of the rate, since a full ring costs here only the outer part of stacks. */
        needed = ring_set_size_for(plan_of(samples),
                                   bytes * (SECOND / MILLISECOND) / (window / MILLISECOND) / 3);
        state->window_began = samples->marked;
        state->written_before_window = state->marked.written;
    }
    bool was_full =
        state->marked.shortened > state->counted.shortened ||
        state->marked.lost + state->marked.lost_details - state->marked.unplugged >
            state->counted.lost + state->counted.lost_details - state->counted.unplugged;
    return was_full ? MAX(needed, 4 * size) : needed;
}

/* It grows at once, and shrinks once it has long been too large. */
static uint64_t wanted_size(struct bpf_samples *samples, struct cpu_state *state, uint64_t size)
{
    size_t cpus = samples->source.contexts->cpus.len;
    uint64_t needed = needed_size(samples, state, size);
    uint64_t first = ring_set_first_copies(plan_of(samples), cpus);
    if (needed > size / 4)
        state->last_needed = samples->marked;
    if (size > first && samples->marked - state->last_needed > shrink_after) {
        state->last_needed = samples->marked;
        return MAX(size / 4, first);
    }
    if (!size)
        return first;
    return MAX(size, MIN(needed, ring_set_largest_copies(plan_of(samples), cpus)));
}

static void replace_ring(struct bpf_samples *samples, struct cpu_state *state,
                         struct cpu_rings *rings, uint64_t size)
{
    struct ring ring;
    if (state->former.control || samples->marked < state->retry_at)
        return;
    if (capture_open_ring(plan_of(samples), rings->tasks.cpu, size, &ring) < 0) {
        state->retry_at = samples->marked + retry_pause;
        return;
    }
    if (rings->copies.control)
        watch(samples, EPOLL_CTL_DEL, rings->copies.fd);
    watch(samples, EPOLL_CTL_ADD, ring.fd);
    state->former = rings->copies;
    state->former_head = state->former.tail;
    state->replaced = clock_monotonic();
    state->head = 0;
    rings->copies = ring;
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    (void)until;
    struct bpf_samples *samples = (struct bpf_samples *)source;
    for (size_t i = 0; i < source->contexts->cpus.len; i++) {
        struct cpu_rings *rings = &source->contexts->cpus.at[i];
        struct cpu_state *state = &samples->cpus[i];
        if (state->former.control) {
            bool is_quiet = samples->marked - state->replaced > shortest_window;
            drain_ring(samples, state, &state->former, state->former_head);
            if (is_quiet)
                ring_close(&state->former);
        }
        if (rings->copies.control)
            drain_ring(samples, state, &rings->copies, state->head);
        count_missed(samples, state);

        uint64_t size = wanted_size(samples, state, rings->copies.size);
        bool has_returned = state->marked.unplugged > state->counted.unplugged;
        if (!is_last && (has_returned || (rings->copies.control && size != rings->copies.size)))
            replace_ring(samples, state, rings, size);
        state->counted = state->marked;
    }
}

/* The kernel has dropped the ring's event with all the others of that CPU. */
static void note_cpu_reset(struct source *source)
{
    struct bpf_samples *samples = (struct bpf_samples *)source;
    struct contexts *contexts = source->contexts;
    for (size_t i = 0; i < contexts->cpus.len; i++) {
        struct cpu_rings *rings = &contexts->cpus.at[i];
        if (plan_covers_cpu(contexts->plan, rings->tasks.cpu) &&
            contexts_cpu_has_returned(contexts, rings))
            replace_ring(samples, &samples->cpus[i], rings,
                         ring_set_first_copies(contexts->plan, contexts->cpus.len));
    }
}

static void free_samples(struct source *source)
{
    struct bpf_samples *samples = (struct bpf_samples *)source;
    for (size_t i = 0; i < source->contexts->cpus.len; i++)
        ring_close(&samples->cpus[i].former);
    scope_close(&samples->epoll);
    bpf_pieces_release(&samples->pieces);
    free(samples);
}

struct source *bpf_samples_new(struct source base, struct source *perf_samples)
{
    static const struct source_ops ops = {.descriptors = list_descriptors,
                                          .mark = mark,
                                          .drain = drain,
                                          .free = free_samples,
                                          .note_cpu_reset = note_cpu_reset};
    const ring_set *rings = &base.contexts->cpus;
    struct bpf_samples *samples =
        source_new(sizeof(*samples) + rings->len * sizeof(*samples->cpus), base, &ops);
    samples->perf_samples = perf_samples;
    samples->marked = clock_monotonic();
    samples->epoll = epoll_create1(EPOLL_CLOEXEC);
    watch(samples, EPOLL_CTL_ADD, capture_program_alarm(plan_of(samples)->program));
    for (size_t i = 0; i < rings->len; i++) {
        samples->cpus[i].window_began = samples->marked;
        if (rings->at[i].copies.control)
            watch(samples, EPOLL_CTL_ADD, rings->at[i].copies.fd);
    }
    return &samples->source;
}

void bpf_samples_route(struct source *source, enum capture_kind kind, struct traced_taker taker)
{
    ((struct bpf_samples *)source)->takers[kind] = taker;
}
