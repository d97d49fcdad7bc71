/* sleepers THREADS MICROSECONDS: threads that sleep for so long again and again, or with 0 for
 * ever. It announces its pid, and for each line how many sleeps there have been. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "spin.h"

static atomic_long sleeps;
static long length_us;

SEPARATE static void *sleep_on(void *unused)
{
    for (;; sleeps++) {
        if (length_us)
            usleep(length_us);
        else
            pause();
    }
    return unused;
}

int main(int argc, char **argv)
{
    length_us = number_argument(argc, argv, 2, 0);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_t thread;
    for (long left = number_argument(argc, argv, 1, 1); left; left--)
        if (pthread_create(&thread, &small, sleep_on, NULL))
            return 1;
    announce(getpid());
    for (int letter; (letter = getchar()) != EOF;)
        if (letter == '\n')
            announce(sleeps);
    return 0;
}
