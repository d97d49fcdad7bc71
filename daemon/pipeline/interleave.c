#include "pipeline/interleave.h"

enum { NOWHERE = -1 };

struct merge {
    struct interleaving *work;
    const struct trace *trace;
    long first; /* the innermost frame in user space */
    long next;  /* the first that is not yet merged */
    /*
     * As a run begins or ends, its loop is there without it, or the other way round. Then these
     * many of the innermost loops, or runs if it is negative, have no partner.
     */
    long spare_loops;
};

static bool is_in(const struct merge *merge, long index, const struct offset_range *ranges)
{
    struct code_address at = merge->trace->frames[index];
    return at.module == merge->work->runtime && offset_is_in(at.offset, ranges);
}

static bool is_loop(const struct merge *merge, long index)
{
    return is_in(merge, index, merge->work->runtime->file.runtime->loops);
}

static long count_spare_loops(const struct merge *merge)
{
    long spare = 0;
    for (long i = merge->first; i < (long)merge->trace->count; i++)
        spare += is_loop(merge, i);
    vec_each(step, &merge->work->steps) {
        if (step->kind == APP_END_OF_STACK)
            break;
        spare -= step->kind == APP_END_OF_RUN && !step->stack_address;
    }
    return spare;
}

/* Nothing has called a fiber's first function, and no rule says so. */
static bool ends_at_start_of_fiber(const struct merge *merge)
{
    const struct trace *trace = merge->trace;
    const struct interleaving *work = merge->work;
    return work->may_be_on_fiber && !work->cut && work->steps.len &&
           work->runtime->file.runtime->loops->end &&
           (trace->cut == CUT_NO_RULES || trace->cut == CUT_UNKNOWN_CODE) &&
           trace->frames[trace->count - 1].module == work->runtime;
}

static long find_loop(struct merge *merge)
{
    for (long i = merge->next; i < (long)merge->trace->count; i++) {
        if (is_loop(merge, i) && !merge->spare_loops)
            return i;
        merge->spare_loops -= is_loop(merge, i);
    }
    return NOWHERE;
}

static long find_by_address(const struct merge *merge, uint64_t address)
{
    const uint64_t *tops = merge->trace->tops;
    for (long i = MAX(merge->next - 1, merge->first); i + 1 < (long)merge->trace->count; i++)
        if (address < tops[i] && address >= (i == merge->first ? merge->work->sp : tops[i - 1]))
            return i;
    return NOWHERE;
}

static long find_in_runtime(const struct merge *merge)
{
    for (long i = merge->next; i < (long)merge->trace->count; i++)
        if (merge->trace->frames[i].module == merge->work->runtime)
            return i;
    return NOWHERE;
}

/* The native frame that the application frames before this step lie just outside of. */
static long find_place(struct merge *merge, const struct app_step *end)
{
    long last = (long)merge->trace->count - 1, place = NOWHERE;
    if (end->kind == APP_END_OF_STACK)
        return last;
    if (end->kind == APP_END_OF_RUN && end->stack_address)
        place = find_by_address(merge, end->stack_address);
    else if (end->kind == APP_END_OF_RUN && merge->spare_loops < 0)
        merge->spare_loops++;
    else if (end->kind == APP_END_OF_RUN)
        place = find_loop(merge);
    if (place == NOWHERE && end->kind == APP_END_OF_RUN && merge->trace->cut)
        return last; /* it is in the part that is missing */
    place = place == NOWHERE ? find_in_runtime(merge) : place;
    return place != NOWHERE ? place : merge->trace->cut ? last : merge->next - 1;
}

static void add_native(struct merge *merge, long last)
{
    struct interleaving *work = merge->work;
    for (; merge->next <= last; merge->next++) {
        vec_add(&work->merged, merge->trace->frames[merge->next]);
        if (is_in(merge, merge->next, work->runtime->file.runtime->collectors))
            vec_add(&work->merged, work->collecting);
    }
}

static void merge_all(struct merge *merge)
{
    /* Frames that no step ends are those of a chain that was cut, or of a call from native code. */
    static const struct app_step unfinished = {APP_END_OF_CALL};
    struct interleaving *work = merge->work;
    const struct app_step *step = work->steps.at, *after = step + work->steps.len;
    while (step < after) {
        const struct app_step *end = step;
        while (end < after && end->kind == APP_CODE)
            end++;
        add_native(merge, find_place(merge, end < after ? end : &unfinished));
        for (; step < end; step++)
            vec_add(&work->merged, step->at);
        step += step < after;
    }
    /* Else they would seem to have called the outermost application frame that is known. */
    if (!work->cut || !work->merged.len)
        add_native(merge, (long)merge->trace->count - 1);
}

void interleave(struct interleaving *interleaving, struct trace *trace)
{
    struct merge merge = {interleaving, trace};
    while (merge.first < (long)trace->count &&
           module_frame_kind(trace->frames[merge.first].module) == FRAME_KERNEL)
        merge.first++;
    merge.next = merge.first;
    /* A thread that is not in the interpreter at all has been mistaken for another. */
    if (merge.first == (long)trace->count || (!trace->cut && find_in_runtime(&merge) == NOWHERE))
        return;
    long spare_loops = count_spare_loops(&merge);
    if (spare_loops >= 0 && ends_at_start_of_fiber(&merge))
        trace->cut = CUT_NONE;
    /* Only if both stacks are whole can they be matched from their outer ends. */
    merge.spare_loops = trace->cut || interleaving->cut ? 0 : spare_loops;
    interleaving->merged.len = 0;
    merge_all(&merge);

    size_t count = MIN(interleaving->merged.len, STACK_MAX_FRAMES);
    memcpy(trace->frames + merge.first, interleaving->merged.at, count * sizeof(*trace->frames));
    trace->count = merge.first + count;
    trace->cut = count < interleaving->merged.len ? CUT_DEPTH : interleaving->cut ?: trace->cut;
}

void interleaving_release(struct interleaving *interleaving)
{
    vec_free(&interleaving->steps);
    vec_free(&interleaving->merged);
}
