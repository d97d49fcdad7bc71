/* chain MS [wait]: spins in main > outer > LEAF. Builds with another LEAF differ only in that name.
 */
#include <unistd.h>

#include "../spin.h"

#ifndef LEAF
#define LEAF spin_a
#endif

SPINNER(LEAF)

SEPARATE void outer(long ms)
{
    LEAF(ms);
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        announce(getpid());
        await_test();
    }
    outer(number_argument(argc, argv, 1, 100));
    return 0;
}
