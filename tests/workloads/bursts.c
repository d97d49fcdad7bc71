/* bursts: sleeps, but for each line of input spins a while, in `early` the first time. */
#include <unistd.h>

#include "spin.h"

SPINNER(early)
SPINNER(late)

int main(void)
{
    announce(getpid());
    for (long turn = 0;; turn++) {
        await_test();
        (turn ? late : early)(100);
        announce(turn);
    }
}
