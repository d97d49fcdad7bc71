#include "query/wait_time.h"

enum { MOST_STEPS = 1 << 16 };

bool wait_time_clip(const struct selection *selection, int64_t since_ns, int64_t until_ns,
                    struct entry *wait)
{
    int64_t ended = MAX(wait->time_ns, 0),
            began = ended - (int64_t)MIN(wait->weight, (uint64_t)ended);
    began = MAX(began, since_ns);
    wait->time_ns = MIN(ended, until_ns);
    wait->samples = ended > until_ns && until_ns < selection->until_ns ? 0 : wait->samples;
    if (wait->time_ns <= began)
        return false;
    wait->weight = wait->time_ns - began;
    return true;
}

int wait_time_add(struct profile *profile, struct entry wait)
{
    int64_t step = profile->step_ns, began = wait.time_ns - (int64_t)wait.weight;
    if (step <= 1) {
        wait.time_ns = MIN(wait.time_ns, profile->selection.until_ns - 1);
        return profile_add(profile, wait);
    }
    /* Only a damaged file has a wait of more steps than a timeline can. */
    if (wait.weight / step > MOST_STEPS)
        began = wait.time_ns - MOST_STEPS * step;
    for (int64_t end = wait.time_ns; end > began; end = wait.time_ns) {
        wait.time_ns = MAX(end - 1 - (end - 1) % step, began);
        wait.weight = end - wait.time_ns;
        TRY(profile_add(profile, wait));
        wait.samples = 0;
    }
    return 0;
}
