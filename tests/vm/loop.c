/* loop MILLIONS...: prints its pid and runs so many million instructions; if there are several
 * numbers, each in a thread named loop-MILLIONS: all at once, unless IN_TURN is set. */
#include <pthread.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workloads/spin.h"

enum { MAX_THREADS = 8, TURN_INSTRUCTIONS = 2 };

/* In assembly, so that its length does not depend on the compiler. */
SEPARATE void count_down(long millions)
{
    long turns = millions * 1000000 / TURN_INSTRUCTIONS;
    __asm__ volatile("1: subs %0, %0, #1\n b.gt 1b" : "+r"(turns) : : "cc");
}

SEPARATE static void *run_thread(void *millions)
{
    char name[16];
    snprintf(name, sizeof(name), "loop-%s", (const char *)millions);
    prctl(PR_SET_NAME, name);
    count_down(strtol(millions, NULL, 10));
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS];
    if (argc < 2 || argc - 1 > MAX_THREADS)
        return 2;
    announce(getpid());
    if (argc == 2) {
        count_down(number_argument(argc, argv, 1, 0));
        return 0;
    }
    bool in_turn = getenv("IN_TURN");
    for (int i = 1; i < argc; i++) {
        if (pthread_create(&threads[i - 1], NULL, run_thread, argv[i]) != 0)
            return 1;
        if (in_turn)
            pthread_join(threads[i - 1], NULL);
    }
    for (int i = 1; i < argc && !in_turn; i++)
        pthread_join(threads[i - 1], NULL);
    return 0;
}
