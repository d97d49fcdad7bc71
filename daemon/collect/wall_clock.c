#include "collect/wall_clock.h"

#include <sys/timerfd.h>

#include "base/clock.h"

static const int64_t least_gap = 100 * MILLISECOND, least_step = MILLISECOND;
enum { MOST_TRIES = 8 };

const char wall_clock_suspend[] = "suspend";

struct reading {
    int64_t monotonic, wall, uptime;
    int64_t error; /* how long it took, and so how wrong it may be */
};

/* Being preempted spoils a reading. The alarm rings only once, so we cannot leave it for later. */
static struct reading read_clocks(void)
{
    struct reading best = {.error = INT64_MAX};
    for (int i = 0; i < MOST_TRIES && best.error > least_step / 2; i++) {
        struct reading reading = {.monotonic = clock_monotonic()};
        reading.wall = clock_unix();
        reading.uptime = clock_read(CLOCK_BOOTTIME);
        reading.error = clock_monotonic() - reading.monotonic;
        best = reading.error < best.error ? reading : best;
    }
    return best;
}

void wall_clock_open(struct wall_clock *clock)
{
    struct reading now = read_clocks();
    *clock =
        (struct wall_clock){.offset = now.wall - now.monotonic,
                            .slept = now.uptime - now.monotonic,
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
    struct reading now = read_clocks();
    int64_t slept = now.uptime - now.monotonic;
    struct gap_row gap = {slept - clock->slept > least_gap ? wall_clock_suspend : "clock-step",
                          now.monotonic + clock->offset, now.wall};
    clock->slept = slept;
    int64_t jump = llabs(gap.end_ns - gap.start_ns);
    if (jump <= MAX(least_step, now.error))
        return (struct gap_row){0};
    clock->offset = now.wall - now.monotonic;
    return jump >= least_gap ? gap : (struct gap_row){0};
}
