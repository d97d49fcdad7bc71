/*
 * family processes|threads|nested [stay]: three children touch 5,000, 10,000 and 15,000 pages at
 * the same time. They yield often, which is when the kernel might swap their counters. `nested`
 * makes each the child of the one before; with `stay` they then wait until their input ends.
 */
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "touch.h"

static bool stays;

static void *be_child(void *argument)
{
    long thousands = (long)argument;
    char name[16];
    snprintf(name, sizeof(name), "child%d", (int)thousands);
    prctl(PR_SET_NAME, name);
    if (stays)
        usleep(200000);
    for (long i = 0; i < thousands * 10; i++) {
        touch_pages(100);
        sched_yield();
    }
    while (stays && read(STDIN_FILENO, name, 1) > 0) {
    }
    return NULL;
}

int main(int argc, char **argv)
{
    bool threaded = argc > 1 && strcmp(argv[1], "threads") == 0;
    bool nested = argc > 1 && strcmp(argv[1], "nested") == 0;
    stays = argc > 2;
    pthread_t threads[3];
    long mine = 0;
    for (long i = 0; i < 3 && (nested ? mine == 5 * i : !mine); i++) {
        if (threaded)
            pthread_create(&threads[i], NULL, be_child, (void *)(5 * (i + 1)));
        else if (fork() == 0)
            mine = 5 * (i + 1);
    }
    if (mine)
        be_child((void *)mine);
    for (int i = 0; threaded && i < 3; i++)
        pthread_join(threads[i], NULL);
    while (wait(NULL) > 0) {
    }
    _exit(0);
}
