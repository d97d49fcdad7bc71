#include "base/backoff.h"

#include "base/mem.h"

static const int64_t pauses[] = {SECOND,     4 * SECOND,  16 * SECOND, MINUTE,
                                 4 * MINUTE, 16 * MINUTE, HOUR};

static int64_t pause_after(unsigned failures)
{
    return failures ? pauses[MIN(failures, LENGTH(pauses)) - 1] : 0;
}

int64_t backoff_fail(struct backoff *backoff, int64_t began, int64_t now)
{
    /* Time clears the count, and a success does not: only some of a file's code may be at fault. */
    if (began - backoff->until > MINUTE + pause_after(backoff->failures))
        backoff->failures = 0;
    int64_t pause = pause_after(++backoff->failures);
    backoff->until = now + pause;
    return pause;
}
