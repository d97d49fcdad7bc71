#include "inspect/child/thread_copy.h"

#include <errno.h>

#include "base/mem.h"
#include "base/scope.h"
#include "bpf/stack_bounds.h"
#include "inspect/protocol.h"
#include "runtime/runtime.h"

enum { PAGE = 4096, GUESSED_STACK = 256 << 10 };

struct copy {
    struct walk walk;
    struct capture_piece piece;
    struct buffer *reply;
};

static void copy_app_frames(struct copy *copy, const struct runtime *runtime)
{
    struct walk *walk = &copy->walk;
    struct capture_piece *piece = &copy->piece;
    int result = WALK_GOES_ON;
    for (size_t steps = 0; result == WALK_GOES_ON && steps < STACK_MAX_FRAMES + WALK_MAX_THREADS &&
                           piece->app_bytes < CAPTURE_MAX_APP_FRAMES * sizeof(struct app_frame);
         steps++) {
        walk->added = 0;
        result = runtime->walk(walk);
        size_t size = MIN(walk->added, WALK_FRAMES_IN_STEP) * sizeof(struct app_frame);
        buffer_add(copy->reply, walk->frames, size);
        piece->app_bytes += size;
    }
    piece->root = walk->place.root;
    piece->app_cut = result == WALK_ENDED    ? CUT_NONE
                     : result == WALK_FAILED ? CUT_APP_FRAMES
                                             : CUT_DEPTH;
}

/* Returns how many bytes, which is fewer than were asked for where the memory ends. */
static uint64_t copy_bytes(struct copy *copy, uint64_t from, uint64_t size)
{
    if (memory_append(&copy->walk.memory, copy->reply, size, from))
        return size;
    uint64_t done = 0;
    for (uint64_t part; done < size; done += part) {
        part = MIN(PAGE - (from + done) % PAGE, size - done);
        if (!memory_append(&copy->walk.memory, copy->reply, part, from + done))
            break;
    }
    return done;
}

static void copy_left_goroutine(struct copy *copy, uint64_t most)
{
    const struct memory *memory = &copy->walk.memory;
    struct capture_piece *piece = &copy->piece;
    uint64_t goroutine = find_left_goroutine(&copy->walk);
    uint64_t sp = goroutine ? memory_u64(memory, goroutine + GOROUTINE_SP) : 0,
             top = sp ? memory_u64(memory, goroutine + GOROUTINE_TOP) : 0;
    if (sp >= top)
        return;
    piece->top_base = sp;
    piece->top_size = copy_bytes(copy, sp, MIN(top - sp, most));
    piece->resume_pc = memory_u64(memory, goroutine + GOROUTINE_PC);
    piece->flags |= piece->top_size < top - sp ? CAPTURE_RESUME_IS_FULL : 0;
}

static void copy_stack(struct copy *copy, const struct inspect_thread *thread)
{
    struct capture_piece *piece = &copy->piece;
    uint64_t sp = thread->registers.sp, top = stack_find_top(&copy->walk, thread->start_stack);
    uint64_t most = MIN(thread->stack_bytes, CAPTURE_LARGEST_STACK),
             size = MIN(top ? top - sp : GUESSED_STACK, most);
    piece->stack_base = sp - copy_bytes(copy, sp - RED_ZONE, RED_ZONE);
    uint64_t copied = copy_bytes(copy, sp, size);
    piece->stack_cut = copied == size && sp + size != top ? CUT_STACK_COPY : CUT_NONE;
    piece->flags = top ? 0 : CAPTURE_TOP_IS_GUESSED;
    copy_left_goroutine(copy, most - copied);

    /* For Ruby, as stack_copy_top explains. */
    uint64_t base = thread->thread_pointer - CAPTURE_TOP_BYTES;
    if (!top && !piece->top_base && !thread->is_leader &&
        base - (sp + copied) < LARGEST_FIRST_STACK) {
        piece->top_base = base;
        piece->top_size = copy_bytes(copy, base, CAPTURE_TOP_BYTES);
    }
}

int thread_copy_answer(int memory_fd, struct cursor question, struct buffer *reply)
{
    struct inspect_thread thread;
    cursor_copy(&question, &thread, sizeof(thread));
    if (question.failed)
        return -EINVAL;
    AUTO_FREE struct copy *copy = NEW(struct copy);
    copy->walk = (struct walk){thread.place,     thread.registers,      thread.thread_pointer,
                               thread.is_leader, .memory = {memory_fd}, .sequence = 1};
    copy->reply = reply;
    size_t start = reply->len;
    buffer_extend(reply, sizeof(copy->piece));
    if (runtime_by_number(thread.place.number))
        copy_app_frames(copy, runtime_by_number(thread.place.number));
    copy_stack(copy, &thread);
    memcpy(reply->at + start, &copy->piece, sizeof(copy->piece));
    return 0;
}
