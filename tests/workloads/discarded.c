/* A spinner beside a large function that nothing calls, for the linker to discard. */
#include "spin.h"

void unused(void)
{
    /* Each instruction has a row in the line table, so no real one can fall between two. */
    __asm__(".rept 16384; .loc 1 9999; nop; .endr");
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
