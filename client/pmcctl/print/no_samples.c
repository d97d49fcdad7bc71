#include "pmcctl/print/no_samples.h"

#include <string.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"

static bool samples_time(const Pmcd__Recording *recording)
{
    static const char *const clocks[] = {"cpu-clock", "task-clock", "cycles", "cpu-cycles"};
    for (size_t event = 0; event < recording->n_events; event++)
        for (size_t i = 0; i < LENGTH(clocks); i++)
            if (text_starts(recording->events[event], clocks[i]))
                return true;
    return false;
}

/* The work may well have been done by something that the target does not cover. */
static const char *advice_on_target(const char *target)
{
    if (strstr(target, ", only "))
        return "no thread whose name matches --only ran for long enough; compare the glob with "
               "'ps -eT -o comm'";
    if (text_starts(target, "pid "))
        return "the processes named with -p ran too little themselves; if their children do the "
               "work, use --under, and otherwise record for longer";
    if (text_starts(target, "tid "))
        return "the threads named with -t ran too little themselves; -p measures all threads of "
               "a process";
    if (text_starts(target, "cgroup "))
        return "nothing in that cgroup ran for long enough; check that the program is in it, or "
               "record for longer";
    return "its target was idle or too brief; record for longer, or raise -F";
}

void no_samples_advise(const Pmcd__Recording *recording)
{
    long long id = recording->id;
    if (recording->lost)
        log_line("recording %lld has no samples: all were lost", id);
    else if (strcmp(recording->state, "stopped") != 0 &&
             strcmp(recording->state, "interrupted") != 0)
        log_line("recording %lld has no samples yet", id);
    else if (recording->expired_ns)
        log_line("recording %lld has no samples left; max_age, max_size and min_free decide what "
                 "is kept",
                 id);
    else if (strcmp(recording->state, "interrupted") == 0)
        log_line("recording %lld has no samples: the daemon died before it had stored any", id);
    else if (recording->n_events && !samples_time(recording))
        log_line("recording %lld has no samples: %s occurred too rarely in what it measured; "
                 "'pmcctl stat' counts it, and -c 1 samples each one",
                 id, recording->events[0]);
    else
        log_line("recording %lld has no samples: %s", id, advice_on_target(recording->target));
}
