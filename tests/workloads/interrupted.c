/*
 * interrupted MS: watches the clock from the bottom of a deep stack, and prints for how many
 * microseconds it was kept from running. Whatever takes a millisecond is the host's doing or the
 * scheduler's, and would drown the rest.
 */
#include <string.h>

#include "spin.h"

enum { SHORTEST_NS = 500, LONGEST_NS = 1000000, DEPTH = 96 << 10 };

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

SEPARATE long watch(long ms, char *stack)
{
    long stolen = 0;
    /* The kernel copies a stack only as far as its pages are there. */
    memset(stack, 1, DEPTH);
    for (long last = now_ns(), end = last + ms * 1000000, now; last < end; last = now) {
        now = now_ns();
        stolen += now - last > SHORTEST_NS && now - last < LONGEST_NS ? now - last : 0;
    }
    return stolen / 1000;
}

int main(int argc, char **argv)
{
    char stack[DEPTH];
    announce(watch(number_argument(argc, argv, 1, 1000), stack));
    return 0;
}
