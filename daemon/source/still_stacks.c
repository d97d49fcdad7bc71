#include "source/still_stacks.h"

#include "base/clock.h"
#include "source/bpf_pieces.h"

enum { MOST_ASKING = 32, MOST_COPIED_BYTES = 8 << 20 };
static const int64_t longest_recognition = SECOND, check_interval = 50 * MILLISECOND,
                     poll_interval = 2 * MILLISECOND, longest_after_stop = 5 * SECOND;

struct still_thread {
    struct memory_question question;
    struct still_stacks *stacks;
    struct listed_thread listed;
    int64_t time;
    struct stack_receiver receiver;
};

static void finish(struct still_thread *thread, bool is_sure)
{
    struct pipeline *pipeline = thread->stacks->source->pipeline;
    const struct listed_thread *listed = &thread->listed;
    struct sample sample = {
        listed->pid, listed->tid, thread->time, .in_kernel = listed->chain_bytes,
        .kernel_chain =
            cursor_over(listed->chain, MIN(listed->chain_bytes, sizeof(listed->chain)))};
    if (is_sure && listed->has_memory) {
        struct cursor reply = cursor_over(thread->question.reply.at, thread->question.reply.len);
        struct capture_piece piece;
        cursor_copy(&reply, &piece, sizeof(piece));
        is_sure = thread->question.result == 0 && bpf_pieces_fill(&piece, reply, &sample);
        sample.user_abi = REGISTERS_ARE_64_BIT(&listed->registers) ? USER_64 : USER_32;
        uint64_t words[sizeof(listed->registers) / sizeof(uint64_t)];
        memcpy(words, &listed->registers, sizeof(words));
        for (unsigned number = 0; number < ARCH_REGISTERS; number++)
            sample.user.registers[number] = words[REGISTER_PLACE(number)];
        sample.ip = listed->registers.pc;
    }
    if (is_sure)
        pipeline_unwind(pipeline, &sample, thread->receiver);
    else
        thread->receiver.receive(thread->receiver.context, NULL);
    pipeline->awaited--;
    buffer_free(&thread->question.reply);
    free(thread);
}

static void check_copied(struct still_stacks *stacks)
{
    CLEANUP(thread_listing_free) thread_listing now = {0};
    tracer_list(stacks->source->contexts->plan->tracer, false, false, &now);
    AUTO_MAP still = {0};
    vec_each(thread, &now)
        if (!thread->is_on_cpu)
            map_put(&still, thread->tid, thread->switches, 1);
    vec_each(thread, &stacks->copied)
        finish(*thread, map_get(&still, (*thread)->listed.tid, (*thread)->listed.switches));
    stacks->copied.len = stacks->copied_bytes = 0;
    stacks->checked = clock_monotonic();
}

static void take_copy(void *argument)
{
    struct still_thread *thread = argument;
    struct still_stacks *stacks = thread->stacks;
    stacks->asking--;
    stacks->copied_bytes += thread->question.reply.len;
    vec_add(&stacks->copied, thread);
    still_stacks_advance(stacks, false);
}

static struct image *image_of(const struct still_thread *thread)
{
    const struct table *table = &thread->stacks->source->pipeline->tracker->table;
    const struct thread *known =
        table_thread_at(table, thread->listed.pid, thread->listed.tid, thread->time);
    return known ? known->image : NULL;
}

static bool ask_for_copy(struct still_thread *thread)
{
    const struct source *source = thread->stacks->source;
    const struct listed_thread *listed = &thread->listed;
    const struct image *image = image_of(thread);
    struct memory_question *question = &thread->question;
    const struct plan *plan = source->contexts->plan;
    /* Who wants no runtime's memory read hardly wants that of every process opened unasked. */
    if (!image || (!plan->reads_runtimes && plan->scope == SCOPE_CPUS && plan->off_cpu))
        return false;
    *question = (struct memory_question){
        .verb = INSPECT_THREAD,
        .asked.thread = {listed->registers, listed->thread_pointer, listed->start_stack,
                         listed->pid == listed->tid, plan->stack_bytes, interpreters_place(image)},
        .size = sizeof(question->asked.thread),
        .done = take_copy};
    question->fd =
        procfs_open_memory(source->pipeline->tracker->context.proc, listed->tid, &question->owner);
    if (question->fd >= 0 && memory_inspectors_ask(&source->pipeline->shared->memories, question))
        return true;
    scope_close(&question->fd);
    return false;
}

void still_stacks_ask(struct still_stacks *stacks, const struct listed_thread *listed, int64_t time,
                      struct stack_receiver receiver)
{
    struct pipeline *pipeline = stacks->source->pipeline;
    struct still_thread *thread = NEW(struct still_thread);
    *thread = (struct still_thread){
        .stacks = stacks, .listed = *listed, .time = time, .receiver = receiver};
    pipeline->awaited++;
    /* The kernel's own workers within a process have registers, but all zero. */
    thread->listed.has_memory &= listed->registers.pc && REGISTERS_ARE_USERS(&listed->registers);
    if (!thread->listed.has_memory || !image_of(thread)) {
        finish(thread, !thread->listed.has_memory && listed->chain_bytes);
        return;
    }
    if (!stacks->waiting.len || (*vec_last(&stacks->waiting))->listed.pid != listed->pid)
        interpreters_look_at_program(&pipeline->interpreters, image_of(thread));
    memory_inspectors_warm_up(&pipeline->shared->memories);
    if (!stacks->waiting.len) {
        stacks->first_asked = clock_monotonic();
        stacks->is_ready = false;
    }
    vec_add(&stacks->waiting, thread);
}

void still_stacks_advance(struct still_stacks *stacks, bool is_last)
{
    int64_t now = stacks->advanced = clock_monotonic();
    stacks->stopped = stacks->stopped ?: is_last ? now : 0;
    stacks->is_ready |= is_last ||
                        interpreters_are_known(&stacks->source->pipeline->interpreters) ||
                        now - stacks->first_asked > longest_recognition;
    while (stacks->is_ready && stacks->waiting.len && stacks->asking < MOST_ASKING) {
        struct still_thread *thread = stacks->waiting.at[--stacks->waiting.len];
        /* Memory that is slow to read must not keep a recording from ending. */
        bool is_too_late = stacks->stopped && now - stacks->stopped > longest_after_stop;
        if (!is_too_late && ask_for_copy(thread))
            stacks->asking++;
        else
            finish(thread, false);
    }
    if (stacks->copied.len && (!stacks->asking || stacks->copied_bytes > MOST_COPIED_BYTES ||
                               now - stacks->checked > check_interval))
        check_copied(stacks);
}

int64_t still_stacks_next_pass(const struct still_stacks *stacks)
{
    return stacks->waiting.len && !stacks->is_ready ? stacks->advanced + poll_interval : 0;
}

void still_stacks_release(struct still_stacks *stacks)
{
    vec_free(&stacks->waiting);
    vec_free(&stacks->copied);
}
