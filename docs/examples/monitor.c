/*
 * Counts the main thread while a monitor thread reads the counters live.
 * cc -pthread monitor.c $(pkg-config --cflags --libs pmcd)
 */
#include <pmcd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_bool done;

static void *monitor(void *counting)
{
    struct pmcd_value values[2];
    while (pmcd_read(counting, values, 2) == 2 && values[0].value < 500000000) {
        printf("%s %lld, %s %lld\n", values[0].event, (long long)values[0].value, values[1].event,
               (long long)values[1].value);
        usleep(100000);
    }
    done = 1;
    return NULL;
}

int main(void)
{
    struct pmcd *counting;
    if (pmcd_count(&counting, PMCD_THREAD, 0, "task-clock,page-faults") < 0) {
        fprintf(stderr, "%s\n", pmcd_error());
        return 1;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, monitor, counting);
    while (!done) { /* the work to be measured */
    }
    pthread_join(thread, NULL);
    printf("see 'pmcctl report %lld'\n", (long long)pmcd_id(counting));
    pmcd_close(counting);
    return 0;
}
