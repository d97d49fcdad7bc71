/* Waiting before the next try. */
#pragma once

#include <stdlib.h>

#include "base/clock.h"

/* Give or take a quarter, so that a fleet does not come back from an outage all at once. */
static inline int64_t pause_scatter(int64_t ns)
{
    return ns / 4 * 3 + ns / 2000 * arc4random_uniform(1000);
}

static inline void pause_for(int64_t ns)
{
    nanosleep(&(struct timespec){ns / SECOND, ns % SECOND}, NULL);
}
