/*
 * waits MODE N: threads that wait in known ways. Each mode announces its pid, waits for a line, and
 * in the end prints what its own clocks measured, in microseconds.
 */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "spin.h"

static long wall_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Returns how long it took. Reading the CPU clock here would invite a preemption that is not timed.
 */
#define SLEEPER(name)             \
    SEPARATE long name(long us)   \
    {                             \
        long began = wall_us();   \
        usleep(us);               \
        return wall_us() - began; \
    }

SLEEPER(sleep_long)
SLEEPER(sleep_short)
SPINNER(spin_between)
SPINNER(spin_contended)

SEPARATE static void *block_for_ever(void *unused)
{
    prctl(PR_SET_NAME, "blocked");
    for (;;)
        pause();
    return unused;
}

SEPARATE static void sleep_in_turn(long rounds)
{
    long longer = 0, shorter = 0, began = wall_us();
    for (long round = 0; round < rounds; round++) {
        longer += sleep_long(30000);
        shorter += sleep_short(10000);
        spin_between(5);
    }
    printf("%ld %ld %ld\n", longer, shorter, wall_us() - began - stalled_us);
}

static void *contend(void *ms)
{
    prctl(PR_SET_NAME, "contender");
    long began = wall_us() - cpu_us();
    spin_contended(*(long *)ms);
    announce(wall_us() - cpu_us() - began);
    return NULL;
}

static int pipes[2][2];

SEPARATE static void *echo(void *unused)
{
    prctl(PR_SET_NAME, "echo");
    for (char byte; read(pipes[0][0], &byte, 1) == 1 && write(pipes[1][1], &byte, 1) == 1;) {
    }
    return unused;
}

SEPARATE static void ping(long rounds, long work_us)
{
    clock_t began = clock();
    char byte = 0;
    for (long round = 0; round < rounds; round++) {
        for (long end = work_us ? cpu_us() + work_us : 0; end && cpu_us() < end;) {
        }
        if (write(pipes[0][1], &byte, 1) != 1 || read(pipes[1][0], &byte, 1) != 1)
            exit(1);
    }
    announce(clock() - began);
}

static void *flood(void *rounds)
{
    announce(0);
    await_test();
    ping(*(long *)rounds, 0);
    return NULL;
}

SEPARATE static void first_wait(long rounds)
{
    pthread_t thread;
    pthread_create(&thread, NULL, flood, &rounds);
    pthread_join(thread, NULL);
}

/* A flood of switches can hide the end of its first wait, its work, and the start of its second. */
SEPARATE static void work_between_waits(long rounds)
{
    pthread_t thread;
    pthread_create(&thread, NULL, block_for_ever, NULL);
    first_wait(rounds);
    spin_between(300);
    announce(0);
    await_test();
}

static void keep_to_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    long count = number_argument(argc, argv, 2, 10);
    int sleeps = strcmp(mode, "sleep") == 0;
    pthread_t thread;
    if (!sleeps)
        keep_to_one_cpu();
    if (pipe(pipes[0]) < 0 || pipe(pipes[1]) < 0)
        return 1;
    pthread_create(&thread, NULL, sleeps ? block_for_ever : echo, NULL);
    announce(getpid());
    await_test();
    if (sleeps) {
        sleep_in_turn(count);
    } else if (strcmp(mode, "contend") == 0) {
        pthread_create(&thread, NULL, contend, &count);
        contend(&count);
        pthread_join(thread, NULL);
    } else if (strcmp(mode, "flood") == 0) {
        work_between_waits(count);
    } else if (strcmp(mode, "late") == 0) {
        ping(count, 0);
        pthread_create(&thread, NULL, block_for_ever, NULL);
        announce(0);
    } else {
        ping(count, number_argument(argc, argv, 3, 0));
    }
    fflush(stdout);
    await_test();
    return 0;
}
