/* library CASE: uses libpmcd on itself, and prints what it finds. */
#include <pmcd.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "touch.h"

SPINNER(sampled_work)

static sem_t ready, go;
static pid_t worker_tid;

static void *work(void *unused)
{
    worker_tid = gettid();
    for (int turn = 0; turn < 3; turn++) {
        sem_post(&ready);
        sem_wait(&go);
        touch_pages(1000);
    }
    return unused;
}

static void check(int result)
{
    if (result < 0) {
        printf("%d %s\n", result, pmcd_error());
        exit(1);
    }
}

static void show(struct pmcd *recording)
{
    struct pmcd_value value;
    check(pmcd_read(recording, &value, 1));
    printf("%s %lld %d\n", value.event, (long long)value.value, value.counted);
}

/* Reads a sibling before it has run, between its steps, and after it has exited. */
static void count_sibling(struct pmcd **recording, int by_handle)
{
    pthread_t worker;
    sem_init(&ready, 0, 0);
    sem_init(&go, 0, 0);
    pthread_create(&worker, NULL, work, NULL);
    sem_wait(&ready);
    usleep(50000);
    check(pmcd_count(recording, PMCD_THREAD, by_handle ? (int64_t)worker : worker_tid,
                     "page-faults"));
    for (int turn = 0; turn < 3; turn++) {
        show(*recording);
        touch_pages(500);
        sem_post(&go);
        if (turn < 2)
            sem_wait(&ready);
    }
    pthread_join(worker, NULL);
    show(*recording);
}

static void time_reads(struct pmcd **recording)
{
    check(pmcd_count(recording, PMCD_THREAD, 0, "task-clock,page-faults"));
    for (int i = 0; i < 20000; i++) {
        struct pmcd_value values[2];
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        check(pmcd_read(*recording, values, 2));
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
    }
    exit(0);
}

int main(int argc, char **argv)
{
    struct pmcd *recording = NULL;
    const char *which = argc > 1 ? argv[1] : "";
    if (strcmp(which, "time") == 0) {
        time_reads(&recording);
    } else if (strcmp(which, "sample") == 0) {
        check(pmcd_sample(&recording, PMCD_PROCESS, 0, "cpu-clock", 0));
        sampled_work(200);
        show(recording);
    } else {
        count_sibling(&recording, strcmp(which, "pthread_t") == 0);
    }
    check(pmcd_stop(recording));
    show(recording);
    announce(pmcd_id(recording));
    pmcd_close(recording);
    return 0;
}
