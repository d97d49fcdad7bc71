#include "source/wakers.h"

#include "source/traced_threads.h"

struct waking {
    struct pipeline *pipeline;
    struct stretch stretch; /* empty if its thread is not wanted */
    struct stack_receiver as_first;
};

static void receive(void *context, const struct trace *trace)
{
    AUTO_FREE struct waking *waking = context;
    waking->stretch.frames = trace->frames;
    waking->stretch.frame_count = trace->count;
    waking->stretch.cut = trace->cut;
    if (waking->stretch.since < waking->stretch.until)
        pipeline_add_stretch(waking->pipeline, &waking->stretch);
    if (waking->as_first.receive)
        waking->as_first.receive(waking->as_first.context, trace);
}

static void store_queuing(void *context, struct wait_part *part, enum cut cut)
{
    const struct source *source = ((struct wakers *)context)->source;
    bool is_lost = part->frames.len == 1;
    if (is_lost)
        part->frames.at[0] = marks_get(&source->pipeline->marks, SCHEMA_MARK_OF_WAKER, "[unknown]");
    pipeline_add_stretch(source->pipeline,
                         &(struct stretch){part->wait.pid, part->wait.tid, part->cpu,
                                           plan_channel(source->contexts->plan, EVENT_WAKERS),
                                           part->wait.since, part->wait.until,
                                           part->frames.at + !is_lost, part->frames.len - !is_lost,
                                           cut});
}

void wakers_open(struct wakers *wakers, const struct source *source)
{
    *wakers = (struct wakers){source, {store_queuing, wakers}};
}

static const char *name_of_interrupt(const union capture_detail *detail)
{
    /* By the kernel's numbers for its soft interrupts. */
    static const char *const soft[] = {
        [1] = "[timer]", [2] = "[network]", [3] = "[network]", [4] = "[disk]", [8] = "[timer]"};
    uint32_t number = detail->waking.softirq;
    if (detail->waking.waker == WAKER_SOFTIRQ && number < LENGTH(soft) && soft[number])
        return soft[number];
    return detail->waking.waker == WAKER_TIMER ? "[timer]" : "[interrupt]";
}

static struct code_address mark_waker(struct marks *marks, const union capture_detail *detail,
                                      uint32_t tid)
{
    if (detail->waking.waker == WAKER_TARGET)
        return (struct code_address){marks_get(marks, SCHEMA_MARK_OF_WAKER, "[waking]").module,
                                     tid};
    if (detail->waking.waker != WAKER_OUTSIDER)
        return marks_get(marks, SCHEMA_MARK_OF_WAKER, "%s", name_of_interrupt(detail));
    return (struct code_address){marks_get(marks, SCHEMA_MARK_OF_WAKER, "[process %.*s]",
                                           (int)sizeof(detail->waking.comm), detail->waking.comm)
                                     .module,
                                 tid};
}

void wakers_take(struct wakers *wakers, const union capture_detail *detail, struct sample *sample)
{
    const struct plan *plan = wakers->source->contexts->plan;
    struct pipeline *pipeline = wakers->source->pipeline;
    uint32_t pid = detail->waking.pid, tid = detail->waking.tid;
    int64_t until = detail->waking.time, first = detail->waking.first,
            since = MAX(until - (int64_t)detail->waking.weight, pipeline->began);
    if (!plan_event(plan, EVENT_WAKERS))
        return;
    if (!traced_admits(wakers->source, &(struct sample){pid, tid, until}))
        since = until;
    if (first > since && first < until) {
        late_stacks_add_part(&wakers->firsts, first, 0,
                             (struct wait_part){{pid, tid, since, first}, sample->cpu});
        since = first;
    }
    struct waking waking = {
        pipeline,
        {pid, tid, sample->cpu, plan_channel(plan, EVENT_WAKERS), since, until, sample->marks, 1}};
    /* With --only, a thread that is wanted may stand in line behind one of its process that is not.
     */
    const struct image *image = table_image(&pipeline->tracker->table, pid);
    if (first == until && (since < until || (image && image->has_tasks)))
        late_stacks_expect(&wakers->firsts, first, 0, true, &waking.as_first);
    if (since >= until && !waking.as_first.receive)
        return;
    sample->marks[0] = mark_waker(&pipeline->marks, detail, sample->tid);
    if (detail->waking.waker == WAKER_TARGET)
        pipeline_unwind(pipeline, sample,
                        (struct stack_receiver){receive, mem_copy(&waking, sizeof(waking))});
    else
        pipeline_add_stretch(pipeline, &waking.stretch);
}
