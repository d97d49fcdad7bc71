/*
 * Making one sample of the current thread: the interpreter's frames, if the process has one, and
 * the part of the stack that is in use. perf adds the registers, the kernel's chain, the ids and
 * the time when the last piece is written.
 */
#pragma once

#include "bpf/stack.bpf.h"
#include "runtime/list.h"

/*
 * What a sample takes beyond the usual is paid from its CPU's budget, in bytes, so that no program
 * can make sampling dear. A step of a walker takes about as long as copying so many. A sample may
 * go into debt, so that some are whole, rather than all cut a little. A program can make steps
 * slow, so a long walk is also timed: such walks get a quarter of a CPU at most.
 */
enum { BUDGET_PER_MICROSECOND = 512, LARGEST_BUDGET = 64 << 20, STEP_COST = 256 };
enum { NANOSECOND_COST = 2, LONGEST_WALK_NS = 5000000, STEPS_PER_LOOK = 128 };
enum { WAKING_PAUSE_NS = 200000000 };
enum { USUAL_STEPS = 512, MOST_STEPS = STACK_MAX_FRAMES + WALK_MAX_THREADS };

/* All the frames of a chain of calls share 512 bytes, so this keeps a large one out of the
 * walkers'. */
#define APART __attribute__((noinline))

static __always_inline void refill_budget(struct scratch *scratch, uint64_t now)
{
    uint64_t microseconds = (now - scratch->budget_time) / 1000;
    scratch->budget_time = now;
    scratch->budget += microseconds * BUDGET_PER_MICROSECOND;
    if (scratch->budget > LARGEST_BUDGET)
        scratch->budget = LARGEST_BUDGET;
    scratch->has_budget = scratch->budget > 0;
}

/* As the daemon knows it, which need not be in the first namespace; or 0. */
static __always_inline uint32_t tid_in(struct task_struct *task, struct pid_namespace *space,
                                       unsigned level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *number = (void *)&pid->numbers + level * bpf_core_type_size(struct upid);
    bool is_inside = level <= BPF_CORE_READ(pid, level) && BPF_CORE_READ(number, ns) == space;
    return is_inside ? BPF_CORE_READ(number, nr) : 0;
}

static __always_inline uint32_t pid_of(struct task_struct *task, struct pid_namespace *space)
{
    unsigned level = BPF_CORE_READ(space, level);
    return level ? tid_in(BPF_CORE_READ(task, group_leader), space, level)
                 : (uint32_t)BPF_CORE_READ(task, tgid);
}

/* Until the daemon has heard of a fork, the child runs what its parent does. */
static __always_inline const struct interpreter_place *
find_interpreter(struct task_struct *task, struct pid_namespace *space, uint32_t pid)
{
    const struct interpreter_place *place = bpf_map_lookup_elem(&interpreters, &pid);
    if (place || !(BPF_CORE_READ(task, flags) & PF_FORKNOEXEC))
        return place;
    pid = pid_of(BPF_CORE_READ(task, real_parent), space);
    return bpf_map_lookup_elem(&interpreters, &pid);
}

static __always_inline void note_code(struct scratch *scratch, const struct app_frame *frame)
{
    struct seen_code *codes = bpf_map_lookup_elem(&seen, &(uint32_t){0});
    uint64_t hash = hash_add(hash_add(frame->fingerprint, frame->code ^ frame->details[0]),
                             scratch->use << 32 | scratch->pid);
    /* Such code is not freed soon, so a run of it may wait for one question. */
    bool can_wait = frame->kind == APP_CLOSURE;
    if (!codes || (frame->kind != APP_CODE && !can_wait) ||
        codes->hashes[hash % SEEN_CODE] == hash >> 32)
        return;
    codes->hashes[hash % SEEN_CODE] = hash >> 32;
    scratch->has_new_code |= !can_wait || scratch->budget_time - scratch->woken > WAKING_PAUSE_NS;
}

/* For bpf_loop. */
static long walk_step(uint32_t index, void *argument)
{
    const struct output *output = argument;
    struct scratch *scratch = output->scratch;
    struct walk *walk = &scratch->walk;
    if (index >= USUAL_STEPS && index % STEPS_PER_LOOK == 0 &&
        bpf_ktime_get_ns() - scratch->budget_time > LONGEST_WALK_NS) {
        scratch->piece.app_cut = CUT_BUDGET;
        return 1;
    }
    int result = WALK_ENDED;
    walk->added = 0;
#define STEP(name)                            \
    if (walk->place.number == RUNTIME_##name) \
        result = name##_step(walk);
    RUNTIMES(STEP)

    uint8_t *to = output_reserve(output, sizeof(walk->frames));
    if (!to || walk->added > WALK_FRAMES_IN_STEP)
        return 1;
    __builtin_memcpy(__builtin_assume_aligned(to, 8), walk->frames, sizeof(walk->frames));
    scratch->piece.size += walk->added * sizeof(struct app_frame);
    scratch->piece.app_bytes += walk->added * sizeof(struct app_frame);
    if (walk->added)
        note_code(scratch, &walk->frames[0]);
    if (result != WALK_GOES_ON)
        scratch->piece.app_cut = result == WALK_ENDED ? CUT_NONE : CUT_APP_FRAMES;
    return result != WALK_GOES_ON || scratch->piece.app_bytes >= scratch->most_app_bytes;
}

static __always_inline void copy_app_frames(struct output *output,
                                            const struct interpreter_place *place)
{
    enum { MOST_BYTES = CAPTURE_MAX_APP_FRAMES * sizeof(struct app_frame) };
    struct scratch *scratch = output->scratch;
    struct walk *walk = &scratch->walk;
    bpf_probe_read_kernel(&walk->place, sizeof(walk->place), place);
    walk->sequence = scratch->piece.sequence;
    walk->phase = 0;
    __builtin_memset(walk->state, 0, sizeof(walk->state));
    uint64_t *hint = &scratch->hints[(uint32_t)bpf_get_current_pid_tgid() % HINTS];
    walk->hint = *hint;

    bool has_budget = scratch->has_budget;
    uint64_t room = output_room(output->cpu) / 2;
    scratch->most_app_bytes = room < MOST_BYTES ? room : MOST_BYTES;
    scratch->piece.root = place->root;
    scratch->piece.app_cut = has_budget ? CUT_DEPTH : CUT_BUDGET; /* unless the walk ends */
    long steps = bpf_loop(has_budget ? MOST_STEPS : USUAL_STEPS, walk_step, output, 0);
    if (scratch->piece.app_cut && scratch->piece.app_bytes >= room)
        scratch->piece.app_cut = CUT_NO_ROOM;
    if (steps > USUAL_STEPS) {
        uint64_t by_steps = (steps - USUAL_STEPS) * STEP_COST,
                 by_time = (bpf_ktime_get_ns() - scratch->budget_time) * NANOSECOND_COST;
        scratch->budget -= (int64_t)(by_time > by_steps ? by_time : by_steps);
    }
    *hint = walk->hint;
}

/* How much to copy above the stack pointer. It notes why, if that may not be all. */
static __always_inline uint64_t choose_size(const struct output *output,
                                            const struct capture_settings *limits, uint64_t top)
{
    struct scratch *scratch = output->scratch;
    struct capture_piece *piece = &scratch->piece;
    uint64_t size = top - scratch->walk.registers.sp;
    if (!top) {
        size = limits->guesses[scratch->pid % CAPTURE_GUESSES] ?: CAPTURE_USUAL_STACK;
        piece->flags |= CAPTURE_TOP_IS_GUESSED;
        piece->stack_cut = CUT_STACK_COPY;
    }
    if (size > limits->stack_bytes) {
        size = limits->stack_bytes;
        piece->stack_cut = CUT_STACK_COPY;
    }
    if (size > CAPTURE_USUAL_STACK && !scratch->has_budget) {
        size = CAPTURE_USUAL_STACK;
        piece->stack_cut = CUT_BUDGET;
    }
    /* Half, so that the next samples get something too. */
    uint64_t room = output_room(output->cpu) / 2;
    if (size > room) {
        size = room & ~UINT64_C(7);
        piece->stack_cut = CUT_NO_ROOM;
    }
    return size;
}

/* For a second stack, within the same bounds. */
static __always_inline uint64_t bytes_left(const struct output *output,
                                           const struct capture_settings *limits, uint64_t copied)
{
    uint64_t room = output_room(output->cpu) / 2 & ~UINT64_C(7);
    uint64_t most = output->scratch->has_budget ? limits->stack_bytes : CAPTURE_USUAL_STACK;
    most = most > copied ? most - copied : 0;
    return most < room ? most : room;
}

static __always_inline void copy_user_state(struct output *output, struct task_struct *task,
                                            struct pid_namespace *space, void *registers)
{
    struct scratch *scratch = output->scratch;
    struct walk *walk = &scratch->walk;
    const struct capture_settings *limits = bpf_map_lookup_elem(&settings, &(uint32_t){0});
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    bpf_probe_read_kernel(&walk->registers, sizeof(walk->registers), registers);
    if (!REGISTERS_ARE_USERS(&walk->registers))
        bpf_probe_read_kernel(&walk->registers, sizeof(walk->registers),
                              (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
    /* The kernel's own threads have no such registers, or all zero. */
    if (!limits || !mm || !walk->registers.sp || !REGISTERS_ARE_USERS(&walk->registers))
        return;
    uint64_t ids = bpf_get_current_pid_tgid();
    walk->is_leader = ids >> 32 == (uint32_t)ids;
    walk->thread_pointer = THREAD_POINTER(task);
    scratch->pid = pid_of(task, space);
    scratch->use = limits->use;

    const struct interpreter_place *place = find_interpreter(task, space, scratch->pid);
    if (place)
        copy_app_frames(output, place);
    uint64_t top = stack_find_top(walk, BPF_CORE_READ(mm, start_stack));
    stack_copy(output, choose_size(output, limits, top));
    uint64_t copied = scratch->from - walk->registers.sp;
    if (scratch->piece.stack_cut != CUT_NO_ROOM) {
        copied += stack_copy_left_goroutine(output, bytes_left(output, limits, copied));
        if (!top && !scratch->piece.top_base)
            stack_copy_top(output);
    }
    int64_t beyond_usual = (int64_t)copied - CAPTURE_USUAL_STACK;
    scratch->budget -= beyond_usual > 0 ? beyond_usual : 0;
}

static __always_inline void sample_begin(struct scratch *scratch, uint32_t slot, uint64_t now)
{
    scratch->piece = (struct capture_piece){.sequence = scratch->piece.sequence + 1, .slot = slot};
    scratch->has_failed = scratch->has_new_code = false;
    refill_budget(scratch, now);
}

static __always_inline void sample_end(const struct output *output)
{
    struct scratch *scratch = output->scratch;
    scratch->piece.is_last = true;
    output_flush(output);
    bool is_short =
        scratch->piece.stack_cut == CUT_NO_ROOM || scratch->piece.app_cut == CUT_NO_ROOM;
    output->cpu->shortened += is_short;
    if (scratch->has_failed) {
        output_count_lost(output->cpu, scratch->piece.kind);
    } else if (scratch->has_new_code || is_short) {
        scratch->woken = scratch->budget_time;
        wake_daemon();
    }
}
