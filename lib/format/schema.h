/* What marks a file as ours, and the values that writers and readers of the tables agree on. */
#pragma once

#include "base/stack.h"
#include "base/text.h"

#define SCHEMA_DEFAULT_DIRECTORY "/var/lib/pmcd"
#define SCHEMA_DEFAULT_PATH SCHEMA_DEFAULT_DIRECTORY "/pmc.db"

/* The last frames of waits. */
#define SCHEMA_SLEEPING "[sleeping]"
#define SCHEMA_PREEMPTED "[preempted]"
#define SCHEMA_RUNNABLE "[runnable]"
#define SCHEMA_THROTTLED "[throttled]"
/* Such frames are marks: no code, but what else a sample tells. These are their modules. */
#define SCHEMA_MARK_OF_WAIT "[off-cpu]"
#define SCHEMA_MARK_OF_WAKER "[wakers]" /* its address is the waker's tid, or 0 */
#define SCHEMA_MARK_OF_CALL "[syscall]"
#define SCHEMA_MARK_OF_ERROR "[errno]"   /* below one of those */
#define SCHEMA_MARK_OF_FIELDS "[fields]" /* its name is a JSON object */
#define SCHEMA_MARK_OF_STATE "[state]"

#define SCHEMA_SYSCALL "syscall"
#define SCHEMA_STACKS "stacks" /* one sample of each thread */
#define SCHEMA_ALLOC "alloc"
#define SCHEMA_INUSE "inuse" /* it has no rows, but is those of `alloc` that were not freed */
/*
 * The rows of these two are details of other samples, and are neither listed nor counted with them.
 * One of the first is a time that its task was blocked, with the stack that ended it. One of the
 * second has the time when a block was freed, and as its weight the time since it was allocated.
 */
#define SCHEMA_WAKERS "wakers"
#define SCHEMA_FREED "freed"
#define SCHEMA_DETAILS "('" SCHEMA_WAKERS "', '" SCHEMA_FREED "')"

static inline bool schema_is_detail(const char *event)
{
    return text_equal(event, SCHEMA_WAKERS) || text_equal(event, SCHEMA_FREED);
}

/* The one notice that says nothing of a recording that its event's name does not. */
#define SCHEMA_NO_CYCLES "this machine cannot sample cycles; using cpu-clock"
#define SCHEMA_OFF_CPU "off-cpu"             /* the event whose samples are waits */
#define SCHEMA_LONGEST_WAIT_NS 60000000000LL /* a longer one is stored as several samples */
#define SCHEMA_SETTLING_NS 5000000000LL      /* see the table `revision` */

enum {
    SCHEMA_APPLICATION_ID = 0x706d6364, /* "pmcd" */
    SCHEMA_VERSION = 2,
};

/* The `end_reason` of a recording that was left running. */
#define SCHEMA_DAEMON_DIED "the daemon died"
