#include "heap/sampler.h"

#include <stdlib.h>
#include <time.h>

#include "heap/probes.h"

/* A block is considered for about every so many bytes, and a larger one always is. */
enum { STEP = 8192, BUCKET_SLOTS = 16, WHOLE = 1 << 24 };
/*
 * A thread may take so many samples a second, and some in advance. Beyond that it takes only
 * heavier ones: twice as heavy for each so many that it is further ahead.
 */
enum { USUAL_HZ = 1500, MOST_HZ = 100000, IN_ADVANCE = 512, DOUBLING = 64, MOST_DOUBLINGS = 24 };

/* In the file's own data, since the kernel finds it by its offset there. */
__attribute__((section(".probes"))) volatile uint16_t sampler_semaphore;
THREAD_LOCAL int64_t sampler_credit;
THREAD_LOCAL unsigned sampler_considered;
uint8_t sampler_counts[1 << SAMPLER_BUCKET_BITS];
bool sampler_has_blocks;

static void *blocks[1 << SAMPLER_BUCKET_BITS][BUCKET_SLOTS];
static THREAD_LOCAL uint64_t random_state;
static THREAD_LOCAL int64_t paid_until, heavy_credit;
static int64_t sample_ns = 1000000000 / USUAL_HZ;
static bool has_begun;

#ifdef __x86_64__
#define FIRST "rdi"
#define SECOND "rsi"
#define ARGUMENTS "8@%%rdi 8@%%rsi"
#else
#define FIRST "x0"
#define SECOND "x1"
#define ARGUMENTS "8@x0 8@x1"
#endif

/* An instruction that does nothing, and the note by which tools find it as a USDT probe. */
#define PROBE(name, first, second)                                                         \
    do {                                                                                   \
        uintptr_t value_ = (uintptr_t)(first);                                             \
        register uint64_t first_ __asm__(FIRST) = value_;                                  \
        register uint64_t second_ __asm__(SECOND) = (second);                              \
        __asm__ volatile("1: nop\n"                                                        \
                         ".pushsection .note.stapsdt, \"\", \"note\"\n"                    \
                         ".balign 4\n.4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"           \
                         "2: .8byte 1b, 0, sampler_semaphore\n"                            \
                         ".asciz \"" HEAP_PROVIDER "\", \"" name "\", \"" ARGUMENTS "\"\n" \
                         "3: .balign 4\n.popsection"                                       \
                         :                                                                 \
                         : "r"(first_), "r"(second_)                                       \
                         : "memory");                                                      \
    } while (0)

__attribute__((constructor)) static void begin(void)
{
    has_begun = true;
    long hz = strtol(secure_getenv(HEAP_RATE) ?: "", NULL, 10);
    if (hz > 0)
        sample_ns = 1000000000 / (hz < MOST_HZ ? hz : MOST_HZ);
}

static int64_t now(void)
{
    struct timespec time = {0};
    /* A sanitizer has a clock_gettime of its own, and allocates before that works. */
    if (has_begun)
        clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static uint64_t random_below(uint64_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint64_t)((unsigned __int128)random_state * limit >> 64);
}

/* The bytes that it stands for, or 0. The steps vary, so that no rhythm can fall in with them. */
static uint64_t weigh(size_t size)
{
    if (!random_state) {
        random_state = (uint64_t)now() * 0x9e3779b97f4a7c15U ^ (uintptr_t)&random_state;
        sampler_credit = (int64_t)random_below(STEP) + 1;
        heavy_credit = (int64_t)random_below(WHOLE) + 1;
    }
    if (size >= STEP + STEP / 2)
        return size;
    uint64_t weight = 0;
    for (sampler_credit -= (int64_t)size; sampler_credit <= 0; weight += STEP)
        sampler_credit += STEP / 2 + (int64_t)random_below(STEP + 1);
    return weight;
}

/* The same once more, in fractions of the least weight. That is set first, so no bias comes in. */
static uint64_t thin(uint64_t weight)
{
    int64_t time = now(), ahead = (paid_until - time) / sample_ns - IN_ADVANCE;
    int64_t doublings = ahead / DOUBLING < MOST_DOUBLINGS ? ahead / DOUBLING : MOST_DOUBLINGS;
    uint64_t least =
        ahead <= 0 ? 0 : (uint64_t)(STEP + STEP * (ahead % DOUBLING) / DOUBLING) << doublings;
    if (weight < least) {
        heavy_credit -= (int64_t)((double)weight / (double)least * WHOLE + 0.5);
        for (weight = 0; heavy_credit <= 0; weight += least)
            heavy_credit += WHOLE / 2 + (int64_t)random_below(WHOLE + 1);
    }
    if (weight)
        paid_until = (paid_until > time ? paid_until : time) + sample_ns;
    return weight;
}

static bool remember(void *block)
{
    size_t bucket = sampler_bucket(block);
    for (void **slot = blocks[bucket]; slot < blocks[bucket] + BUCKET_SLOTS; slot++) {
        if (__sync_bool_compare_and_swap(slot, NULL, block)) {
            __atomic_fetch_add(&sampler_counts[bucket], 1, __ATOMIC_RELAXED);
            __atomic_store_n(&sampler_has_blocks, true, __ATOMIC_RELAXED);
            return true;
        }
    }
    return false;
}

void *sampler_consider(void *block, size_t size)
{
    sampler_considered++;
    uint64_t weight = block ? weigh(size) : 0;
    weight = weight ? thin(weight) : 0;
    /* Without an address, the daemon counts that it will not hear of its freeing. */
    if (weight)
        PROBE(HEAP_SAMPLED, remember(block) ? block : NULL, weight);
    return block;
}

void sampler_forget(void *block)
{
    size_t bucket = sampler_bucket(block);
    for (void **slot = blocks[bucket]; block && slot < blocks[bucket] + BUCKET_SLOTS; slot++) {
        if (__atomic_load_n(slot, __ATOMIC_RELAXED) == block) {
            __atomic_store_n(slot, NULL, __ATOMIC_RELAXED);
            __atomic_fetch_sub(&sampler_counts[bucket], 1, __ATOMIC_RELAXED);
            PROBE(HEAP_FREED, block, 0);
            return;
        }
    }
}
