#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A count, with the time that it was wanted and the time that it had a counter. */
struct tally {
    int64_t value, enabled_ns, running_ns;
};

static inline struct tally tally_add(struct tally a, struct tally b)
{
    return (struct tally){a.value + b.value, a.enabled_ns + b.enabled_ns,
                          a.running_ns + b.running_ns};
}

static inline struct tally tally_subtract(struct tally a, struct tally b)
{
    return (struct tally){a.value - b.value, a.enabled_ns - b.enabled_ns,
                          a.running_ns - b.running_ns};
}

static inline struct tally tally_as_clock(struct tally tally)
{
    return (struct tally){tally.running_ns, tally.enabled_ns, tally.running_ns};
}

static inline bool tally_is_zero(struct tally tally)
{
    return !tally.value && !tally.enabled_ns && !tally.running_ns;
}
