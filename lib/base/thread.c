#include "base/thread.h"

#include <signal.h>
#include <string.h>

int thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument,
                 struct error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result)
        return fail(error, result,
                    "cannot start a thread (%s)" CURE "raise the limit on tasks, or on memory",
                    strerror(result));
    pthread_setname_np(*thread, name);
    return 0;
}
