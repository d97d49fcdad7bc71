/* What marks a file as ours, and the values that writers and readers of the tables agree on. */
#pragma once

#define SCHEMA_DEFAULT_DIRECTORY "/var/lib/pmcd"
#define SCHEMA_DEFAULT_PATH SCHEMA_DEFAULT_DIRECTORY "/pmc.db"

#define SCHEMA_OFF_CPU "off-cpu"             /* the event whose samples are waits */
#define SCHEMA_LONGEST_WAIT_NS 60000000000LL /* a longer one is stored as several samples */
#define SCHEMA_SETTLING_NS 5000000000LL      /* see the table `revision` */

enum {
    SCHEMA_APPLICATION_ID = 0x706d6364, /* "pmcd" */
    SCHEMA_VERSION = 2,
    SCHEMA_MAX_FRAMES = 1024, /* user frames in a stack */
    SCHEMA_MAX_INLINED = 64,  /* functions at one address */
};

/* Why a stack is not whole: `stack.cut`. The `stacks` view spells these out. */
enum cut {
    CUT_NONE,
    CUT_STACK_COPY,   /* deeper than the bytes that the kernel was asked to copy */
    CUT_DEPTH,        /* more frames than the limit */
    CUT_NO_RULES,     /* code with neither CFI nor a usable frame pointer */
    CUT_UNKNOWN_CODE, /* an address outside all known code */
    CUT_UNREADABLE,   /* the kernel could not copy the stack, or it goes on elsewhere */
    CUT_32_BIT,
    CUT_OVERLOAD, /* the sample could not wait for its unwind rules */
    CUT_BLOCKED,  /* the wait began before the recording */
    CUT_KINDS,
};
