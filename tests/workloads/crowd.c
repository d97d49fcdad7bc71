/* crowd N: so many sleeping threads, and one that touches 1,000 pages on each line of input. */
#include <pthread.h>

#include "touch.h"

static void *rest(void *unused)
{
    pause();
    return unused;
}

static void *serve(void *unused)
{
    for (announce(gettid());; announce(0)) {
        await_test();
        touch_pages(1000);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    for (long i = number_argument(argc, argv, 1, 10); i > 0; i--)
        pthread_create(&thread, &small, rest, NULL);
    pthread_create(&thread, NULL, serve, NULL);
    pause();
}
