/* A handler within a handler. */
#include <signal.h>

#include "rounds.h"

KEEP static void work(void)
{
    for (int i = 0; i < 8; i++)
        sink += i;
}

static void inner(int number)
{
    work();
    sink = number;
}

static void outer(int number)
{
    raise(SIGUSR2);
    work();
    sink = number;
}

__attribute__((constructor)) static void install(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner}, NULL);
}

KEEP void one_round(long number)
{
    raise(SIGUSR1);
    sink = number;
}
