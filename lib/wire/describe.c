#include "wire/describe.h"

#include <stdio.h>

struct short_text describe_weight(const Pmcd__Summary *summary, int64_t weight)
{
    if (strcmp(summary->unit, "bytes") == 0) {
        struct short_text size = units_bytes(weight < 0 ? -(uint64_t)weight : (uint64_t)weight),
                          text;
        snprintf(text.text, sizeof(text.text), "%s%.20s", weight < 0 ? "-" : "", size.text);
        return text;
    }
    return strcmp(summary->unit, "nanoseconds") == 0 ? units_duration(weight) : units_count(weight);
}

uint64_t describe_equal_samples(const Pmcd__Summary *summary)
{
    enum { FEWEST = 5000, MOST_REPEATS = 4 };
    uint64_t enough = MAX(summary->samples, FEWEST);
    if (summary->period && summary->total / summary->period <= MOST_REPEATS * enough)
        return summary->total / summary->period;
    return MIN(summary->total, enough);
}

char *describe_totals(const Pmcd__Summary *summary)
{
    return mem_printf("%s: %s in %s samples, %s lost, %s truncated", summary->event,
                      describe_weight(summary, (int64_t)summary->total).text,
                      units_count((int64_t)summary->samples).text,
                      units_count((int64_t)summary->lost).text,
                      units_count((int64_t)summary->truncated).text);
}
