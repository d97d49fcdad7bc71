/* Not for stepping: the vdso starts again whenever the clock has ticked meanwhile. */
#include <time.h>

#include "rounds.h"

KEEP void one_round(long number)
{
    struct timespec now;
    clock_gettime(number % 2 ? CLOCK_MONOTONIC : CLOCK_REALTIME, &now);
}
