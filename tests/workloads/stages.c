/*
 * stages ROUNDS [LATER_ROUNDS]: a fixed amount of work in six functions, however long that takes.
 * With -DPLANTED=10, parse does 10% more. Later rounds do three times the work in emit, and their
 * start is printed as a Unix time.
 */
#include "spin.h"

#ifndef PLANTED
#define PLANTED 0
#endif

/* Each step waits for the last, so where the linker puts the loop does not change its speed. */
#define STAGE(name)                                              \
    SEPARATE unsigned long name(unsigned long value, long parts) \
    {                                                            \
        for (long step = 0; step < parts * 1000; step++)         \
            value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;  \
        return value;                                            \
    }

STAGE(scan)
STAGE(parse)
STAGE(check)
STAGE(lower)
STAGE(schedule)
STAGE(emit)

SEPARATE unsigned long compile(unsigned long value, long rounds, long emitted)
{
    while (rounds--) {
        value = parse(scan(value, 200), 400 + 4 * PLANTED);
        value = lower(check(value, 150), 100);
        value = emit(schedule(value, 50), emitted);
    }
    return value;
}

int main(int argc, char **argv)
{
    unsigned long value = compile(1, number_argument(argc, argv, 1, 100), 100);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    printf("%ld.%09ld\n", (long)now.tv_sec, now.tv_nsec);
    return !compile(value, number_argument(argc, argv, 2, 0), 300);
}
