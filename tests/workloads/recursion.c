/* recursion DEPTH MS: spins at the bottom of so many small frames. */
#include "spin.h"

SPINNER(bottom)

SEPARATE long descend(long depth, long ms)
{
    volatile long kept = depth;
    if (depth > 1)
        descend(depth - 1, ms);
    else
        bottom(ms);
    return kept;
}

int main(int argc, char **argv)
{
    descend(number_argument(argc, argv, 1, 50), number_argument(argc, argv, 2, 200));
    return 0;
}
