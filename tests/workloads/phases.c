/* phases MS [NAME]: spends MS in one function, sleeps, and spends half as long in another, which
 * runs in a thread of that name. */
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

SPINNER(first_phase)
SPINNER(second_phase)
SPINNER(second_aside)

static long phase_ms;

SEPARATE void *second_thread(void *name)
{
    prctl(PR_SET_NAME, name);
    second_phase(phase_ms * 3 / 8);
    second_aside(phase_ms / 8);
    return NULL;
}

int main(int argc, char **argv)
{
    phase_ms = number_argument(argc, argv, 1, 400);
    announce(getpid());
    await_test();
    first_phase(phase_ms);
    usleep(300000);
    pthread_t thread;
    pthread_create(&thread, NULL, second_thread, argc > 2 ? argv[2] : "second");
    pthread_join(thread, NULL);
    return 0;
}
