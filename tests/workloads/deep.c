/* deep HOW KILOBYTES [MS]: spins below so much stack, which it has in one of several ways. */
#include <alloca.h>
#include <pthread.h>
#include <string.h>
#include <ucontext.h>

#include "spin.h"

static long kilobytes, ms;

SPINNER(bottom)

SEPARATE long descend(long left)
{
    volatile char frame[1024 - 16];
    frame[0] = frame[sizeof(frame) - 1] = 1;
    if (left > 1)
        descend(left - 1);
    else
        bottom(ms);
    return frame[0];
}

SEPARATE void *filled(void *unused)
{
    descend(kilobytes);
    return unused;
}

/* Its pages in the middle are never touched. */
SEPARATE void *hollow(void *unused)
{
    volatile char *frame = alloca(kilobytes << 10);
    frame[0] = 1;
    bottom(ms);
    return frame[0] ? unused : NULL;
}

SEPARATE void in_fiber(void)
{
    filled(NULL);
}

int main(int argc, char **argv)
{
    kilobytes = number_argument(argc, argv, 2, 100);
    ms = number_argument(argc, argv, 3, 300);
    void *(*body)(void *) = strstr(argv[1], "hollow") ? hollow : filled;
    if (strstr(argv[1], "thread")) {
        pthread_t thread;
        return pthread_create(&thread, NULL, body, NULL) || pthread_join(thread, NULL);
    }
    if (strcmp(argv[1], "fiber") != 0)
        return body(NULL) != NULL;
    static char stack[2 << 20];
    static ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    fiber.uc_link = &caller;
    makecontext(&fiber, in_fiber, 0);
    return swapcontext(&caller, &fiber);
}
