/* Reaches one line from another through two different functions, all of them inlined. */
#include "spin.h"

#define INLINED static inline __attribute__((always_inline))

INLINED void leaf(long ms){SPIN(ms)}

INLINED void one_way(long ms)
{
    leaf(ms);
}

INLINED void other_way(long ms)
{
    leaf(ms);
}

SEPARATE static void both_ways(long ms)
{
    one_way(ms), other_way(2 * ms);
}

int main(void)
{
    both_ways(50);
    return 0;
}
