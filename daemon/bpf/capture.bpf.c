/*
 * The program that runs at each sample of a perf event, in place of perf's own copy of a fixed
 * size. The tracing programs are part of the same object, and are loaded only for a recording that
 * needs them. The build includes each runtime's walker before this file.
 */
#include "bpf/calls.bpf.h"
#include "bpf/heap.bpf.h"
#include "bpf/probes.bpf.h"
#include "bpf/waits.bpf.h"

/* The kernel lends the helpers that read memory only to programs that are compatible with the GPL.
 */
char licence[] SEC("license") = "Dual MIT/GPL";

/*
 * The kernel does not run this program while another is running on the CPU, and does not count
 * that. But the event's own count has then grown by several periods since its last sample.
 */
static APART void count_skipped(const struct output *output, struct perf_event *event, uint64_t id,
                                uint64_t time)
{
    struct perf_event_attr attr;
    bpf_core_read(&attr, offsetof(struct perf_event_attr, wakeup_events), &event->attr);
    /* Not by `attr.type`, which newer kernels rewrite for the clocks. */
    bool is_clock = BPF_CORE_READ(event, event_caps) & PERF_EV_CAP_SOFTWARE &&
                    attr.config <= PERF_COUNT_SW_TASK_CLOCK;
    /* A clock also counts the time in which it is told to take no sample. */
    if (is_clock && (attr.exclude_user || attr.exclude_kernel || attr.exclude_idle))
        return;
    struct watched_event now = {.id = id, .period = output->scratch->piece.period};
    bpf_core_read(&now.count, sizeof(now.count), &event->count);
    struct watched_event *last = &output->scratch->watched[now.id % WATCHED_EVENTS];
    uint64_t period = now.period > last->period ? now.period : last->period;
    int64_t counted = (int64_t)(now.count - last->count);
    if (last->id == now.id && period && counted >= 2 * (int64_t)period) {
        /* A timer that was late, or was held up in its last run, misses periods without skipping
         * us. */
        if (is_clock)
            counted -=
                (int64_t)time - BPF_CORE_READ(event, hw.hrtimer.node.expires) + last->duration;
        if (counted > (int64_t)period)
            output->cpu->skipped += ((uint64_t)counted - period / 2) / period;
    }
    *last = now;
}

/* It returns 0, which keeps perf from writing a sample of its own. */
SEC("perf_event")
int pmcd_capture(struct bpf_perf_event_data *context)
{
    const struct capture_settings *set = own_settings();
    uint32_t number = bpf_get_smp_processor_id(), slot = set ? number * set->levels : 0;
    struct output output = {context, bpf_map_lookup_elem(&scratches, &slot),
                            bpf_map_lookup_elem(&cpus, &number)};
    struct scratch *scratch = output.scratch;
    if (!scratch || !output.cpu)
        return 0;
    struct bpf_perf_event_data_kern *sample = (void *)context;
    struct perf_event *event = BPF_CORE_READ(sample, event);
    /* The daemon knows only the events that it opened, and not those that children inherit. */
    struct perf_event *opened = BPF_CORE_READ(event, parent) ?: event;
    uint64_t now = bpf_ktime_get_ns();
    sample_begin(scratch, slot, now);
    scratch->piece.event_id = BPF_CORE_READ(opened, id);
    scratch->piece.period = context->sample_period;
    uint64_t id = BPF_CORE_READ(event, id);
    count_skipped(&output, event, id, now);
    copy_user_state(&output, (void *)bpf_get_current_task(), BPF_CORE_READ(opened, ns),
                    BPF_CORE_READ(sample, regs));
    sample_end(&output);
    scratch->watched[id % WATCHED_EVENTS].duration = (int64_t)(bpf_ktime_get_ns() - now);
    return 0;
}
