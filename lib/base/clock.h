#pragma once

#include <stdint.h>
#include <time.h>

#include "base/error.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* Deadlines are monotonic times. This one has always passed, and 0 stands for none. */
#define DUE_NOW INT64_C(1)

static inline int64_t clock_earlier(int64_t a, int64_t b)
{
    return a && (!b || a < b) ? a : b;
}

/* It wraps rather than overflows: anyone can give a file any time. */
static inline int64_t clock_of_timespec(int64_t seconds, int64_t nanoseconds)
{
    return (int64_t)((uint64_t)seconds * SECOND + nanoseconds);
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* How far a time namespace puts our CLOCK_MONOTONIC ahead of the kernel's own. */
extern int64_t clock_namespace_offset;
/* Sets that. A program that reads the kernel's timestamps calls it first, before any thread. */
int clock_read_namespace(struct error *error);

/* The clock of perf records and connector messages, which no time namespace shifts. */
static inline int64_t clock_monotonic(void)
{
    return clock_read(CLOCK_MONOTONIC) - clock_namespace_offset;
}

/* A time of clock_monotonic, for the calls that wait until CLOCK_MONOTONIC reaches it. */
static inline struct timespec clock_deadline(int64_t deadline)
{
    deadline += clock_namespace_offset;
    return (struct timespec){deadline / SECOND, deadline % SECOND};
}

static inline int64_t clock_unix(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* A poll() timeout that ends at a monotonic deadline; a deadline of 0 means never. */
static inline int clock_timeout_ms(int64_t deadline)
{
    if (!deadline)
        return -1;
    int64_t left = (deadline - clock_monotonic() + MILLISECOND - 1) / MILLISECOND;
    return left < 0 ? 0 : left > INT32_MAX ? INT32_MAX : (int)left;
}
