/* clocks MS [signal]: reads the clock for so long, through the PLT and the vDSO; with a second
 * argument, in a signal handler. On arm64 none of the three has CFI. */
#include <signal.h>
#include <unistd.h>

#include "workloads/spin.h"

static long duration_ms;
static volatile sig_atomic_t done;

SEPARATE void read_clocks(void)
{
    struct timespec now;
    /* The vDSO answers for one clock itself, and asks the kernel for the other. */
    for (long end = cpu_us() + duration_ms * 1000; cpu_us() < end;)
        for (int i = 0; i < 100; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

SEPARATE void on_alarm(int number)
{
    (void)number;
    read_clocks();
    done = 1;
}

SEPARATE void await_alarm(void)
{
    while (!done) {
    }
}

int main(int argc, char **argv)
{
    duration_ms = number_argument(argc, argv, 1, 50);
    if (argc > 2) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
        ualarm(5000, 0);
        await_alarm();
    } else {
        read_clocks();
    }
    return 0;
}
