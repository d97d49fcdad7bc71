/*
 * job [CHANGE]: what a CI job might measure, with one of the changes in `main` planted. Its work
 * is a set CPU time or, with -DSTEPS, a set number of steps, however long those take.
 */
#include <string.h>
#include <unistd.h>

#include "spin.h"

enum { ROUNDS = 20 };

#ifdef STEPS
static unsigned long value = 1;
#define WORK(us)                                            \
    for (long step = 0; step < (us)*STEPS; step++) {        \
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15; \
    }
#else
#define WORK(us)                                                     \
    FOR_CPU_US(us)                                                   \
        for (volatile int turn = 0; turn < 60000; turn = turn + 1) { \
        }
#endif

static const char *change = "";
static long percent = 100;

static long planted(const char *name, long changed, long usual)
{
    return strcmp(change, name) == 0 ? changed : usual;
}

SEPARATE void util(void){WORK(20 * percent)}

SEPARATE void parse(long calls)
{
    WORK(40 * percent)
    while (calls--)
        util();
}

#define STAGE(name)                \
    SEPARATE void name(long parts) \
    {                              \
        WORK(parts *percent)       \
    }

STAGE(check)
STAGE(verify)
STAGE(audit)

SEPARATE void emit(long parts)
{
    WORK(parts * percent)
    util();
    util();
}

SEPARATE void flush(long ms)
{
    usleep(ms * 1000);
}

SEPARATE void retry(void)
{
    sleep(1);
}

int main(int argc, char **argv)
{
    change = argc > 1 ? argv[1] : "";
    percent = planted("all-slower", 130, planted("all-faster", 70, planted("trifle", 103, 100)));
    for (int round = 0; round < ROUNDS; round++) {
        parse(planted("more-calls", 3, 1));
        (planted("renamed", 1, 0) ? verify : check)(
            planted("slower", 120, planted("faster", 40, planted("moved", 40, 80))));
        emit(planted("moved", 60, 20));
        if (planted("new-function", 1, 0))
            audit(40);
        if (round == ROUNDS / 2 && planted("abort", 1, 0))
            abort();
        if (round == ROUNDS / 2 && planted("early-exit", 1, 0))
            return 3;
    }
    flush(planted("longer-wait", 400, planted("shorter-wait", 10, 100)));
    if (planted("sleep", 1, 0))
        retry();
    return 0;
}
