/* names NAME...: a thread spins under each name, and then under the name "renamed". */
#include <pthread.h>
#include <sys/prctl.h>

#include "modes.h"

static pthread_barrier_t named, released;

SPINNER(spin_named)
SPINNER(spin_renamed)

static SEPARATE void *work(void *name)
{
    prctl(PR_SET_NAME, name);
    pthread_barrier_wait(&named);
    pthread_barrier_wait(&released);
    spin_named(30);
    prctl(PR_SET_NAME, "renamed");
    spin_renamed(10);
    prctl(PR_SET_NAME, name);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_barrier_init(&named, NULL, argc);
    pthread_barrier_init(&released, NULL, argc);
    for (int i = 1; i < argc; i++) {
        pthread_t thread;
        require(pthread_create(&thread, NULL, work, argv[i]) == 0, "pthread_create");
    }
    pthread_barrier_wait(&named);
    announce(getpid());
    getchar();
    pthread_barrier_wait(&released);
    pthread_exit(NULL);
}
