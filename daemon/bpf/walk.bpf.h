/*
 * What a runtime's walker is given. It defines one function, which is called again and again until
 * it returns WALK_ENDED or WALK_FAILED, or too many steps have been taken:
 *
 *     SHARED_FUNCTION int NAME_step(struct walk *walk)
 *
 * A step takes one thread or one frame. It adds at most WALK_FRAMES_IN_STEP, of which only the
 * first may be APP_CODE. A loop of its own, or a value that it keeps outside `walk`, makes the
 * kernel much slower to verify it. An inspector runs the same function on a blocked thread.
 */
#pragma once

#include "bpf/abi.h"
#include "runtime/memory.h"

enum { WALK_GOES_ON, WALK_ENDED, WALK_FAILED };
enum {
    WALK_FRAMES_IN_STEP = 4,
    WALK_MAX_THREADS = 4096, /* that are looked through for the sampled one */
    WALK_REMEMBERED = 64,
};

struct walk {
    struct interpreter_place place;
    struct registers registers; /* as the thread left user space */
    uint64_t thread_pointer;
    bool is_leader; /* of its process */

    /* The walker's own. All but the blocks are 0 at its first step. */
    uint32_t phase;
    uint64_t state[8];
    struct block blocks[4];
    struct memory memory;
    /*
     * Kept from this thread's last sample, most of the time: where its state was found. It may also
     * be anything else.
     */
    uint64_t hint;

    uint32_t added;
    struct app_frame frames[WALK_FRAMES_IN_STEP];
    uint64_t sequence;
    struct remembered_code {
        uint64_t sequence, key, fingerprint;
    } remembered[WALK_REMEMBERED];
};

SHARED_INLINE void walk_add(struct walk *walk, struct app_frame frame)
{
    walk->frames[walk->added++ % WALK_FRAMES_IN_STEP] = frame;
}

SHARED_INLINE void walk_end_run(struct walk *walk, uint64_t stack_address)
{
    walk_add(walk, (struct app_frame){.kind = APP_END_OF_RUN, .code = stack_address});
}

/* These two spare a recursion the reading of the same names in each of its frames. 0 if unknown. */
SHARED_INLINE uint64_t walk_recall(const struct walk *walk, uint64_t key)
{
    const struct remembered_code *slot = &walk->remembered[hash_add(1, key) % WALK_REMEMBERED];
    return slot->sequence == walk->sequence && slot->key == key ? slot->fingerprint : 0;
}

SHARED_INLINE uint64_t walk_remember(struct walk *walk, uint64_t key, uint64_t fingerprint)
{
    walk->remembered[hash_add(1, key) % WALK_REMEMBERED] =
        (struct remembered_code){walk->sequence, key, fingerprint};
    return fingerprint;
}

/* Whether a pthread_t is the sampled thread's. C libraries keep it at or just below that pointer.
 */
SHARED_INLINE bool walk_is_own_thread(const struct walk *walk, uint64_t pthread)
{
    return pthread && walk->thread_pointer - pthread < 4096;
}

/*
 * On arm64 a program sets its first thread's pointer by itself, and the kernel learns of that only
 * at the next context switch. Until then that thread must be taken for the runtime's main one.
 */
SHARED_INLINE bool walk_may_be_main_thread(const struct walk *walk)
{
#ifdef REGISTERS_OF_X86_64
    (void)walk;
    return false;
#else
    return walk->is_leader;
#endif
}
