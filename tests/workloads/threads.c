/* Two named threads that spin for ever. On a line of input it adds a third, and a child. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

SPINNER(spin_first)
SPINNER(spin_second)
SPINNER(spin_late)
SPINNER(spin_child)

struct worker {
    const char *name;
    void (*spin)(long ms);
    _Atomic long tid;
};

SEPARATE static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    prctl(PR_SET_NAME, worker->name);
    worker->tid = gettid();
    worker->spin(-1);
    return NULL;
}

static long start(struct worker *worker)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_worker, worker);
    while (!worker->tid)
        usleep(1000);
    return worker->tid;
}

int main(void)
{
    static struct worker workers[] = {
        {"first", spin_first}, {"second", spin_second}, {"late", spin_late}};
    printf("%ld ", start(&workers[0]));
    announce(start(&workers[1]));
    await_test();
    start(&workers[2]);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        spin_child(-1);
    }
    await_test();
    return 0;
}
