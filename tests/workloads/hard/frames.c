/* frames MODE [DEPTH]: spins under frames that are not ordinary calls. */
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "modes.h"

static volatile sig_atomic_t handled[NSIG];
static char other_stack[1 << 16] __attribute__((aligned(16)));

SPINNER(bottom)

/* The timers count CPU time, so the signal finds this loop however loaded the machine is. */
static SEPARATE void interrupted(int timer, int number)
{
    setitimer(timer, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    while (!handled[number]) {
    }
}

static SEPARATE void handler(int number)
{
    bottom(MS);
    handled[number] = 1;
}

static SEPARATE void first_handler(int number)
{
    interrupted(ITIMER_PROF, SIGPROF);
    handled[number] = 1;
}

static void handle(int number, void (*function)(int), int flags)
{
    struct sigaction action = {.sa_handler = function, .sa_flags = flags};
    require(sigaction(number, &action, NULL) == 0, "sigaction");
}

static SEPARATE void descend(long depth)
{
    /* 400 such frames fit the largest copy, and not the default one. */
    volatile char ballast[96];
    for (size_t i = 0; i < sizeof(ballast); i++)
        ballast[i] = 0;
    if (depth > 1)
        descend(depth - 1);
    else
        bottom(MS);
}

static SEPARATE void ask_time(void)
{
    struct timespec now;
    FOR_CPU_US(MS * 1000)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

#ifdef __GLIBC__
static SEPARATE void coroutine(void)
{
    bottom(MS);
}

static SEPARATE void resume(void)
{
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)};
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);
}
#else
#define resume abort /* musl has no makecontext */
#endif

int main(int argc, char **argv)
{
    if (MODE("deep")) {
        descend(number_argument(argc, argv, 2, 1));
    } else if (MODE("vdso")) {
        ask_time();
    } else if (MODE("coroutine")) {
        resume();
    } else {
        stack_t alternate = {.ss_sp = other_stack, .ss_size = sizeof(other_stack)};
        require(sigaltstack(&alternate, NULL) == 0, "sigaltstack");
        handle(SIGPROF, handler, 0);
        handle(SIGVTALRM, MODE("nested") ? first_handler : handler,
               MODE("alternate") ? SA_ONSTACK : 0);
        interrupted(ITIMER_VIRTUAL, SIGVTALRM);
    }
    return 0;
}
