/*
 * libpmcd: count or sample a program from within, through the pmcd daemon.
 * Build with: pkg-config --cflags --libs pmcd
 *
 * Functions that return int give a negative errno on failure, and pmcd_error() then has a sentence
 * with the cause and the cure. Any thread may call them, also at the same time on one recording,
 * except for pmcd_close. They block until the daemon answers. A child must not use its parent's
 * recordings after fork.
 */
#ifndef PMCD_H
#define PMCD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* One recording, on a connection of its own. It ends at the latest when the program does. */
struct pmcd;

enum pmcd_target {
    PMCD_THREAD,               /* one thread */
    PMCD_THREAD_AND_CHILDREN,  /* with the threads and processes that it starts from now on */
    PMCD_PROCESS,              /* all its threads, present and future */
    PMCD_PROCESS_AND_CHILDREN, /* with the processes that it starts from now on */
};

struct pmcd_value {
    const char *event;  /* valid until pmcd_close */
    int64_t value;      /* nanoseconds for clocks; scaled if the event had to share a counter */
    int64_t enabled_ns; /* how long the target ran */
    int64_t running_ns; /* how much of that the event had a counter */
    int counted;        /* 0 if it never ran; `value` means nothing then */
    int reserved;
};

/*
 * Starts counting. `id` is a pid, or a tid as gettid() gives it, not a pthread_t; 0 is the caller.
 * `events` is as for 'pmcctl stat -e', or NULL for its defaults. The daemon is the one at
 * $PMCD_SOCKET, or else the system's.
 */
int pmcd_count(struct pmcd **recording, enum pmcd_target target, int64_t id, const char *events);
/* Likewise, but samples whole stacks for 'pmcctl report'. `hz` may be 0 for the default. */
int pmcd_sample(struct pmcd **recording, enum pmcd_target target, int64_t id, const char *events,
                unsigned hz);

/*
 * Fills at most `capacity` values with the totals so far, in the order of the events, and returns
 * how many events there are. Once the recording has ended, these are the stored totals.
 */
int pmcd_read(struct pmcd *recording, struct pmcd_value *values, size_t capacity);
/* Returns once everything is stored. It is no failure if the recording has ended already. */
int pmcd_stop(struct pmcd *recording);
/* The id by which pmcctl and the database know it. */
int64_t pmcd_id(const struct pmcd *recording);
/* Stops it if need be, and frees the handle, which may be NULL. What was recorded stays. */
void pmcd_close(struct pmcd *recording);

/* The calling thread's latest failure. */
const char *pmcd_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
