#include "collect/sampler.h"

#include "base/clock.h"
#include "track/census.h"

enum { MAX_PARKED_BYTES = 48 << 20, LARGEST_CHAIN = 4096, GUESS_EVERY = 8 };

/* Beyond that a recording may still have a few waiting, so that one slow file costs no other. */
enum { OWN_PARKED_BYTES = 4 << 20, MAX_PARKED_BYTES_IN_ALL = 64 << 20 };

struct parked {
    struct sample sample;
    struct sample_row row;
    struct wait *wait; /* if it is where one begins */
    int64_t since;
    size_t size;
    uint8_t bytes[]; /* the kernel's chain, then the used part of the stack */
};

static void add_kernel_frames(const struct sampler *sampler, const struct sample *sample,
                              struct trace *trace)
{
    struct cursor chain = sample->kernel_chain;
    if (!chain.left && sample->in_kernel)
        chain = cursor_over(&sample->ip, sizeof(sample->ip));
    if (chain.left && sampler->contexts->plan->kernel_is_hidden) {
        trace->frames[trace->count++] = (struct code_address){module_kernel(), 0};
        return;
    }
    /* Return addresses stay as they are: some are interrupted instructions, and we cannot tell. */
    while (chain.left && trace->count < TRACE_MAX_KERNEL)
        trace->frames[trace->count++] =
            kernel_code_locate(&sampler->bench->kernel, cursor_u64(&chain), sample->origin.time);
}

/* Returns false if it stopped for want of the last frame's rules. */
static bool build_trace(const struct sampler *sampler, const struct sample *sample,
                        const struct space *space, struct trace *trace)
{
    int64_t time = sample->origin.time;
    uint64_t user_pc = sample->user.registers[ARCH_PC];
    trace->count = 0;
    trace->cut = CUT_NONE;
    add_kernel_frames(sampler, sample, trace);

    /* The kernel's own workers within a process have registers, but all zero. */
    if (user_pc && sample->user_abi == USER_64 && !sample->in_guest)
        return unwind_stack(&sample->user, space, time, &sampler->bench->rules.cache, trace);
    if (user_pc && !sample->in_guest) {
        unwind_chain(cursor_over(&user_pc, sizeof(user_pc)), space, time, trace);
        trace->cut = CUT_32_BIT;
    }
    unwind_chain(sample->user_chain, space, time, trace);
    if (sample->chain_is_full && !trace->cut)
        trace->cut = CUT_DEPTH;
    if (!trace->count) {
        uint64_t ip = sample->in_guest ? 0 : sample->ip;
        unwind_chain(cursor_over(&ip, sizeof(ip)), space, time, trace);
    }
    return true;
}

/* Returns false, having stored nothing, if the sample should wait for rules. */
static bool store_sample(struct sampler *sampler, const struct sample *sample,
                         struct sample_row row, struct wait *wait, bool may_wait)
{
    const struct record_origin *origin = &sample->origin;
    struct table *table = &sampler->tracker->table;
    struct thread *thread =
        tracker_find_sampled(sampler->tracker, origin->pid, origin->tid, origin->time);
    /* Before the sample can be parked, since the cgroup may be gone afterwards. */
    const char *cgroup = census_sampled_cgroup(table, thread, sample->cgroup_id, origin->time);
    struct trace *trace = &sampler->bench->trace;
    bool is_done = build_trace(sampler, sample, &thread->image->space, trace);
    /* Only in user mode: within exec, the user registers still point into the old program. */
    if (trace->frames[0].module->kind == MODULE_UNKNOWN && !sample->in_kernel &&
        !sample->in_guest && census_find_code(table, thread->image, sample->ip, origin->time))
        is_done = build_trace(sampler, sample, &thread->image->space, trace);
    /* A stack ends at a file that was missed, and generated code is mostly its leaf. */
    struct module *end = trace->frames[trace->cut ? trace->count - 1 : 0].module;
    if (catalog_has_missed(end) && census_retry_code(table, thread->image, end))
        is_done = build_trace(sampler, sample, &thread->image->space, trace);
    if (!is_done) {
        rulebook_request(&sampler->bench->rules, sampler->began, trace->frames[trace->count - 1]);
        if (may_wait)
            return false;
        trace->cut = CUT_OVERLOAD;
    }
    const struct module *last = trace->frames[trace->count - 1].module;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a trace is never empty. */
    bool is_unreachable =
        last->kind == MODULE_FILE && (last->fd < 0 || (trace->cut && module_lacks_rules(last)));
    if (is_unreachable)
        losses_add(&sampler->batch->losses, LOSS_UNREACHABLE, 1, row.time_ns);
    jit_maps_date(&sampler->bench->jit, trace, row.time_ns);
    if (wait) {
        waits_give_stack(&sampler->waits, wait, trace);
        return true;
    }
    row.cut = trace->cut;
    row.task_id = table_task_in(table, thread, origin->time, cgroup, sampler->batch);
    batch_add_sample(sampler->batch, row, trace->frames, trace->count);
    return true;
}

static bool has_room_to_park(const struct sampler *sampler)
{
    return sampler->bench->parked_bytes <
           (sampler->parked_bytes < OWN_PARKED_BYTES ? MAX_PARKED_BYTES_IN_ALL : MAX_PARKED_BYTES);
}

static void park(struct sampler *sampler, const struct sample *sample, struct sample_row row,
                 struct wait *wait)
{
    size_t chain = sample->kernel_chain.left, stack = sample->user.stack.size;
    struct parked *parked = mem_alloc(sizeof(*parked) + chain + stack);
    *parked =
        (struct parked){*sample, row, wait, clock_monotonic(), sizeof(*parked) + chain + stack};
    if (chain)
        memcpy(parked->bytes, sample->kernel_chain.at, chain);
    if (stack)
        memcpy(parked->bytes + chain, sample->user.stack.bytes, stack);
    parked->sample.kernel_chain.at = parked->bytes;
    parked->sample.user.stack.bytes = parked->bytes + chain;
    sampler->bench->parked_bytes += parked->size;
    sampler->parked_bytes += parked->size;
    vec_add(&sampler->parked, parked);
    if (!workbench_is_crowded(sampler->bench) || sampler->parked.len % GUESS_EVERY)
        return;
    const struct record_origin *who = &sample->origin;
    const struct thread *thread = tracker_find(sampler->tracker, who->pid, who->tid, who->time);
    rulebook_request_likely(&sampler->bench->rules, sampler->began, &sample->user.stack,
                            &thread->image->space, who->time);
}

static void count_lost(struct sampler *sampler, enum loss reason, uint64_t count, int64_t since,
                       int64_t until)
{
    if (until < sampler->began) /* like the samples of that time, they are no part of it */
        return;
    since = MAX(since, sampler->began);
    int64_t offset = sampler->tracker->table.wall_offset;
    sampler->batch->taken += loss_is_of_samples(reason) ? count : 0;
    losses_spread(&sampler->batch->losses, reason, count, since + offset, until + offset);
}

static void count_one_lost(struct sampler *sampler, enum loss reason, int64_t time)
{
    time = time ?: clock_monotonic();
    count_lost(sampler, reason, 1, time, time);
}

/* `except` is an event to leave out, or NULL. */
static uint64_t read_lost_total(const struct contexts *contexts, int cpu,
                                const struct pmu_event *except)
{
    uint64_t total = 0;
    struct perf_reading reading;
    vec_each(site, &contexts->sites)
        vec_each(context, &(*site)->open)
            if (context->channel >= 0 && context->cpu == cpu &&
                &contexts->plan->events.at[context->channel] != except &&
                perf_read(context->fd, &reading))
                total += reading.lost;
    return total;
}

static void count_lost_records(struct sampler *sampler, size_t index, struct lost_records lost)
{
    const struct contexts *contexts = sampler->contexts;
    struct overflow *overflow = &sampler->overflows.at[index];
    if (!lost.count)
        return;
    if (contexts->plan->off_cpu) {
        if (lost.ring_was_full && lost.until >= overflow->others_read_time) {
            overflow->others_read_time = clock_monotonic();
            overflow->others_total = read_lost_total(contexts, contexts->cpus.at[index].samples.cpu,
                                                     contexts->plan->off_cpu);
        }
        lost.count = overflow_count_samples(overflow, lost);
    }
    count_lost(sampler, lost.ring_was_full ? LOSS_RING_FULL : LOSS_TIMER_LATE, lost.count,
               lost.since, lost.until);
}

static void take_sample(struct sampler *sampler, const struct ring_record *record, int cpu)
{
    int64_t time = record_sample_time(record);
    if (time < sampler->began || time > sampler->ended)
        return;
    const struct plan *plan = sampler->contexts->plan;
    uint64_t channel = map_get(&sampler->contexts->channels, record_sample_id(record), 0);
    const struct pmu_event *event = channel ? &plan->events.at[channel - 1] : NULL;
    struct sample sample;
    if (!event || !record_parse_sample(record, event->variants.at->attr.sample_type,
                                       plan->max_chain, &sample)) {
        count_one_lost(sampler, LOSS_MALFORMED, record_time(record));
        return;
    }
    const struct record_origin *who = &sample.origin;
    if (!tracker_vouches(sampler->tracker, who->pid, who->tid, who->time)) {
        count_one_lost(sampler, LOSS_NOT_PERMITTED, who->time);
        return;
    }
    if (plan->only && !plan_admits(plan, thread_name_at(tracker_find(sampler->tracker, who->pid,
                                                                     who->tid, who->time),
                                                        who->time)
                                             ->comm))
        return;
    /* The idle task does not wait, and a task without ids will not come back. */
    if (event->is_off_cpu && (!who->tid || who->tid > INT32_MAX))
        return;
    struct wait *wait = event->is_off_cpu ? waits_note_out(&sampler->waits, &sample, cpu) : NULL;
    sampler->batch->taken += !wait;
    struct sample_row row = {.time_ns = sample.origin.time + sampler->tracker->table.wall_offset,
                             .weight = sample.period ?: plan_period(event),
                             .cpu = cpu,
                             .channel = channel - 1};
    sampler->weights[row.channel] += row.weight;
    if (!store_sample(sampler, &sample, row, wait, has_room_to_park(sampler)))
        park(sampler, &sample, row, wait);
}

/* Samples lie far apart and have left the caches, but the next is likely of the same size. */
static void prefetch_next(const struct ring *ring, size_t size)
{
    enum { LINE = 64, MOST_USED = 1024 };
    for (size_t at = 0; at < MIN(size, MOST_USED); at += LINE)
        __builtin_prefetch(ring->data + ((ring->tail + at) & (ring->size - 1)));
    __builtin_prefetch(ring->data + ((ring->tail + size - 1) & (ring->size - 1)));
}

void sampler_begin(struct sampler *sampler, int64_t time)
{
    const struct plan *plan = sampler->contexts->plan;
    uint64_t largest =
        LARGEST_CHAIN + (plan->call_graph == CALL_GRAPH_DWARF ? plan->stack_bytes : 0);
    while (sampler->overflows.len < sampler->contexts->cpus.len)
        vec_add(&sampler->overflows, {largest, time});
}

void sampler_release(struct sampler *sampler)
{
    batch_free(sampler->batch);
    vec_free(&sampler->parked);
    vec_free(&sampler->overflows);
    waits_free(&sampler->waits);
}

void sampler_drain(struct sampler *sampler, size_t index, uint64_t head)
{
    struct ring *ring = &sampler->contexts->cpus.at[index].samples;
    struct ring_record record = {0};
    for (int result; (result = ring_next(ring, head, sampler->bench->scratch, &record));) {
        if (result < 0) {
            count_one_lost(sampler, LOSS_MALFORMED, 0);
        } else if (record.header.type == PERF_RECORD_SAMPLE) {
            prefetch_next(ring, record.header.size);
            take_sample(sampler, &record, ring->cpu);
        } else if (record.header.type == PERF_RECORD_SWITCH ||
                   record.header.type == PERF_RECORD_SWITCH_CPU_WIDE) {
            waits_note_switch(&sampler->waits, &record);
        } else if (record.header.type == PERF_RECORD_THROTTLE) {
            count_one_lost(sampler, LOSS_THROTTLED, record_time(&record));
        }
        if (result > 0)
            count_lost_records(sampler, index,
                               overflow_note(&sampler->overflows.at[index], ring, &record));
        if (sampler->contexts->plan->off_cpu)
            waits_release_record(&sampler->waits, ring, &record);
        else
            ring_release(ring);
    }
}

void sampler_settle_losses(struct sampler *sampler, int64_t time, bool is_last)
{
    for (size_t i = 0; i < sampler->overflows.len; i++) {
        const struct ring *ring = &sampler->contexts->cpus.at[i].samples;
        struct overflow *overflow = &sampler->overflows.at[i];
        if (!ring->control || (!is_last && !overflow_is_in_doubt(overflow)))
            continue;
        uint64_t total = read_lost_total(sampler->contexts, ring->cpu, NULL);
        /* If more has come, so has the record that tells of the loss. */
        if (is_last || ring_head(ring) == ring->tail)
            count_lost_records(sampler, i, overflow_settle(overflow, total, time));
    }
}

void sampler_retry(struct sampler *sampler, int64_t expiry)
{
    size_t kept = 0;
    vec_each(item, &sampler->parked) {
        struct parked *parked = *item;
        if (!store_sample(sampler, &parked->sample, parked->row, parked->wait,
                          parked->since >= expiry)) {
            sampler->parked.at[kept++] = parked;
            continue;
        }
        sampler->bench->parked_bytes -= parked->size;
        sampler->parked_bytes -= parked->size;
        free(parked);
    }
    sampler->parked.len = kept;
}

int64_t sampler_oldest(const struct sampler *sampler)
{
    int64_t oldest = INT64_MAX;
    vec_each(parked, &sampler->parked)
        oldest = MIN(oldest, (*parked)->sample.origin.time);
    return oldest;
}
