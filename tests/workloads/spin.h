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

/* A macro, so that the loop is the caller's own code. A negative time means for ever. */
#define SPIN(ms)                                                                     \
    for (long ms_ = (ms), end_ = cpu_us() + ms_ * 1000; ms_ < 0 || cpu_us() < end_;) \
        for (volatile int turn_ = 0; turn_ < 100000; turn_ = turn_ + 1) {            \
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
