#include "collect/wall_clock.h"

#include <sys/timerfd.h>

#include "base/clock.h"

static const int64_t least_gap = 100 * MILLISECOND;

void wall_clock_open(struct wall_clock *clock)
{
    *clock =
        (struct wall_clock){.offset = clock_unix() - clock_monotonic(),
                            .alarm = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK)};
    wall_clock_rearm(clock);
}

void wall_clock_rearm(const struct wall_clock *clock)
{
    /* It is never due; it is there to be cancelled. Setting it also clears that. */
    const struct itimerspec never = {.it_value.tv_sec = INT64_MAX / SECOND - 1};
    timerfd_settime(clock->alarm, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

struct gap_row wall_clock_follow(struct wall_clock *clock)
{
    int64_t before = clock_monotonic(), wall = clock_unix(), uptime = clock_read(CLOCK_BOOTTIME),
            after = clock_monotonic();
    if (after - before > MILLISECOND) /* we were preempted; the next look will be sharper */
        return (struct gap_row){0};
    bool has_slept = uptime - before - clock->slept > least_gap;
    struct gap_row gap = {has_slept ? "suspend" : "clock-step", before + clock->offset, wall};
    clock->slept = uptime - before;
    if (llabs(gap.end_ns - gap.start_ns) > MILLISECOND)
        clock->offset = wall - before;
    return llabs(gap.end_ns - gap.start_ns) >= least_gap ? gap : (struct gap_row){0};
}
