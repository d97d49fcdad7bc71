/* ratio MS [wait]: spends 3:1 in two functions, and prints how long it ran in microseconds. */
#include <unistd.h>

#include "spin.h"

SPINNER(three_parts)
SPINNER(one_part)

SEPARATE void work(long ms)
{
    for (long spent = 0; ms < 0 || spent < ms; spent += 100) {
        three_parts(75);
        one_part(25);
    }
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        announce(getpid());
        await_test();
    }
    work(number_argument(argc, argv, 1, 200));
    announce(cpu_us() - stalled_us);
    return 0;
}
