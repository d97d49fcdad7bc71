#include "pmcctl/commands/pmu_checks.h"

#include <math.h>

#include "base/clock.h"

#define DISTRUST \
    "do not rely on this event here; a hypervisor, firmware or an erratum can be the cause"

enum { TURNS = 50000000, TOSSES = 2000000, SAMPLES = 20 };

/* Two instructions a turn, one of them a branch. In assembly, so that no compiler changes that. */
static void count_down(void)
{
    long turns = TURNS;
#ifdef __x86_64__
    __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(turns) : : "cc");
#endif
}

static void count_down_twice(void)
{
    count_down();
    count_down();
}

/* A branch that no predictor can get right more than half of the time. */
static void toss_coins(void)
{
    uint64_t state = 1;
    for (long i = 0; i < TOSSES; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        if (state >> 63)
            __asm__ volatile("nop");
    }
}

static const struct check {
    const char *name, *event;
    void (*loop)(void);
    double expected, tolerance; /* or with 0, the count must be that of a likely clock rate */
    uint64_t period;            /* if it is sampled */
} checks[] = {
    {"instructions", "instructions:u", count_down, 2.0 * TURNS, 0.01},
    {"branches", "branches:u", count_down, TURNS, 0.01},
    {"branch-misses", "branch-misses:u", toss_coins, TOSSES / 2.0, 0.3},
    {"cycles", "cycles:u", count_down},
    {"sampling", "instructions:u", count_down_twice, SAMPLES, 0.11, 4 * TURNS / SAMPLES},
};

struct measurement {
    double count, cpu_ns;
};

static int start(struct source *source, const struct check *check, struct answer *answer,
                 struct error *error)
{
    uint32_t tid = gettid();
    Pmcd__Start request = PMCD__START__INIT;
    request.target = PMCD__START__TARGET__THREADS;
    request.ids = &tid;
    request.n_ids = request.n_events = 1;
    request.events = (char **)&check->event;
    request.count = !check->period;
    request.period = check->period;
    request.call_graph = PMCD__START__CALL_GRAPH__NONE;
    request.temporary = true;
    return answer_fetch(answer, source, WIRE_REQUEST(START, start, &request), error);
}

/* Talking to the daemon is counted too, but comes to some thousands of instructions. */
static int measure(struct source *source, const struct check *check, int64_t recording,
                   struct measurement *found, struct error *error)
{
    int64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    check->loop();
    found->cpu_ns = (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - before);

    AUTO_FREE char *id = mem_printf("%lld", (long long)recording);
    Pmcd__Stop stop = PMCD__STOP__INIT;
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    Pmcd__Counts counts = PMCD__COUNTS__INIT;
    stop.recording = filter.recording = id;
    counts.filter = &filter;
    AUTO_ANSWER stopped = {0};
    AUTO_ANSWER totals = {0};
    TRY(answer_fetch(&stopped, source, WIRE_REQUEST(STOP, stop, &stop), error));
    TRY(answer_fetch(&totals, source, WIRE_REQUEST(COUNTS, counts, &counts), error));
    found->count = check->period     ? (double)stopped.recording->samples
                   : totals.rows.len ? (double)answer_integer(&totals, totals.rows.at[0], "value")
                                     : 0;
    return 0;
}

static void judge(const struct check *check, struct measurement found, struct check_sink *sink)
{
    static const double slowest_ghz = 0.2, fastest_ghz = 7;
    double ghz = found.count / found.cpu_ns;
    bool is_right = check->expected ? fabs(found.count / check->expected - 1) <= check->tolerance
                                    : ghz >= slowest_ghz && ghz <= fastest_ghz;
    AUTO_FREE char *detail =
        check->expected
            ? mem_printf("%s %s, where %s are expected", units_count((int64_t)found.count).text,
                         check->period ? "samples" : "counted",
                         units_count((int64_t)check->expected).text)
            : mem_printf("%s counted, which comes to %.2f GHz",
                         units_count((int64_t)found.count).text, ghz);
    sink->note(sink, check->name, is_right ? "ok" : "fail", detail, is_right ? "" : DISTRUST);
}

int pmu_checks_run(struct source *source, struct check_sink *sink, struct error *error)
{
    for (const struct check *check = checks; check < checks + LENGTH(checks); check++) {
        AUTO_ANSWER started = {0};
        int result = start(source, check, &started, error);
        if (result == -ENOTSUP || result == -EACCES) {
            sink->note(sink, check->name, "warn", error->cause, "");
            continue;
        }
        TRY(result);
        struct measurement found;
        TRY(measure(source, check, started.recording->id, &found, error));
        judge(check, found, sink);
    }
    return 0;
}
