/* What marks a file as ours, and the values that writers and readers of the tables agree on. */
#pragma once

#include "base/stack.h"

#define SCHEMA_DEFAULT_DIRECTORY "/var/lib/pmcd"
#define SCHEMA_DEFAULT_PATH SCHEMA_DEFAULT_DIRECTORY "/pmc.db"

/* The last frames of waits. */
#define SCHEMA_SLEEPING "[sleeping]"
#define SCHEMA_PREEMPTED "[preempted]"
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
