/* A spinner beside a large function that nothing calls, for the linker to discard. */
#include "spin.h"

#define TEN(x) x x x x x x x x x x

volatile long sink;

void unused(void)
{
    TEN(TEN(TEN(sink = sink + 1;)))
}

__attribute__((noinline)) void spinner(long ms)
{
    SPIN(ms) /* mark: spinner */
}

int main(int argc, char **argv)
{
    spinner(number_argument(argc, argv, 1, 100));
    return 0;
}
