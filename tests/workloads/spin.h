/* Busy loops that last for a given CPU time, however loaded the machine is. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define SEPARATE __attribute__((noinline, used))
#else
#define SEPARATE __attribute__((noipa, used))
#endif

static inline __attribute__((always_inline, artificial)) long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/*
 * A virtual CPU can stand still for tens of milliseconds. The kernel charges that time to the
 * thread that was on it, though no code ran and no sample was taken. So a turn of a loop counts for
 * no more than this, and the rest is added up in `stalled_us`.
 */
enum { LONGEST_TURN_US = 2000 };
static long stalled_us;

static inline __attribute__((always_inline, artificial)) long turn_us(long *began)
{
    long now = cpu_us(), length = now - *began;
    *began = now;
    if (length <= LONGEST_TURN_US)
        return length;
    __atomic_fetch_add(&stalled_us, length - LONGEST_TURN_US, __ATOMIC_RELAXED);
    return LONGEST_TURN_US;
}

/* Repeats the next statement, which must be short, for so much CPU time. Negative is for ever. */
#define FOR_CPU_US(us) \
    for (long us_ = (us), ran_ = 0, began_ = cpu_us(); us_ < 0 || (ran_ += turn_us(&began_)) < us_;)

/* A macro, so that the loop is the caller's own code. */
#define SPIN(ms)                                                          \
    FOR_CPU_US((ms)*1000L)                                                \
        for (volatile int turn_ = 0; turn_ < 100000; turn_ = turn_ + 1) { \
        }

#define SPINNER(name)           \
    SEPARATE void name(long ms) \
    {                           \
        SPIN(ms)                \
    }

static inline long number_argument(int argc, char **argv, int index, long fallback)
{
    return index < argc ? strtol(argv[index], NULL, 10) : fallback;
}

/* Tells the test that the workload is set up. */
static inline void announce(long number)
{
    printf("%ld\n", number);
    fflush(stdout);
}

static inline void await_test(void)
{
    if (getchar() == EOF)
        exit(0);
}
