#include "source/late_stacks.h"

#include "base/clock.h"

enum { MOST_PARTS_IN_VAIN = 4 };
static const int64_t sweep_interval = 1500 * MILLISECOND;

struct late_stack {
    struct late_stacks *owner;
    bool is_known, is_used; /* since the last sweep */
    unsigned receivers;
    wait_frames frames;
    enum cut cut;
    VEC(struct wait_part) parts; /* that wait for it */
};

static void store_parts(struct late_stack *stack)
{
    vec_each(part, &stack->parts) {
        wait_frames_add(&part->frames, stack->is_known ? stack->frames.at + 1 : NULL,
                        stack->is_known ? stack->frames.len - 1 : 0);
        stack->owner->store(stack->owner->context, part,
                            stack->is_known ? stack->cut : CUT_UNREADABLE);
        wait_frames_free(&part->frames);
    }
    vec_free(&stack->parts);
}

static struct late_stack *find(struct late_stacks *stacks, uint64_t a, uint64_t b)
{
    struct late_stack *stack = map_get_pointer(&stacks->stacks, a, b);
    if (!stack) {
        stack = NEW(struct late_stack);
        stack->owner = stacks;
        map_put_pointer(&stacks->stacks, a, b, stack);
    }
    stack->is_used = true;
    return stack;
}

void late_stacks_add_part(struct late_stacks *stacks, uint64_t a, uint64_t b, struct wait_part part)
{
    struct late_stack *stack = find(stacks, a, b);
    vec_add(&stack->parts, part);
    if (stack->is_known)
        store_parts(stack);
}

static void receive(void *context, const struct trace *trace)
{
    struct late_stack *stack = context;
    if (trace && !stack->is_known) {
        wait_frames_add(&stack->frames, trace->frames, trace->count);
        stack->cut = trace->cut;
        stack->is_known = true;
    }
    /* One that can never be copied would else gather parts for as long as its wait lasts. */
    bool is_in_vain = stack->owner->has_ended || stack->parts.len > MOST_PARTS_IN_VAIN;
    if ((--stack->receivers == 0 && is_in_vain) || trace)
        store_parts(stack);
}

bool late_stacks_expect(struct late_stacks *stacks, uint64_t a, uint64_t b, bool even_if_coming,
                        struct stack_receiver *receiver)
{
    struct late_stack *stack = find(stacks, a, b);
    if (stack->is_known || (stack->receivers && !even_if_coming))
        return false;
    stack->receivers++;
    *receiver = (struct stack_receiver){receive, stack};
    return true;
}

static void free_stack(struct late_stack *stack)
{
    wait_frames_free(&stack->frames);
    free(stack);
}

void late_stacks_sweep(struct late_stacks *stacks, int64_t now, bool is_last)
{
    if (now - stacks->swept < sweep_interval && !is_last)
        return;
    stacks->swept = now;
    stacks->has_ended = is_last;
    struct map kept = {0};
    map_each(slot, &stacks->stacks) {
        struct late_stack *stack = slot->pointer;
        if (stack->receivers || (stack->is_used && !is_last)) {
            map_put_pointer(&kept, slot->a, slot->b, stack);
            stack->is_used = false;
            continue;
        }
        store_parts(stack);
        free_stack(stack);
    }
    map_free(&stacks->stacks);
    stacks->stacks = kept;
}

void late_stacks_release(struct late_stacks *stacks)
{
    map_each(slot, &stacks->stacks)
        free_stack(slot->pointer);
    map_free(&stacks->stacks);
}
