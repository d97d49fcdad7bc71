#include "pmcctl/print/derived.h"

#include "base/clock.h"
#include "base/text.h"

static const struct ratio {
    const char *event, *per, *key, *words;
    double factor;
} ratios[] = {
    {"instructions", "cycles", "ipc", " instructions a cycle", 1},
    {"cycles", "task-clock", "ghz", " GHz", 1},
    {"branch-misses", "branches", "branch_miss_percent", "% of branches", 100},
    {"cache-misses", "cache-references", "cache_miss_percent", "% of references", 100},
    {"L1-dcache-load-misses", "L1-dcache-loads", "l1d_miss_percent", "% of loads", 100},
    {"L1-icache-load-misses", "L1-icache-loads", "l1i_miss_percent", "% of loads", 100},
    {"LLC-load-misses", "LLC-loads", "llc_miss_percent", "% of loads", 100},
    {"dTLB-load-misses", "dTLB-loads", "dtlb_miss_percent", "% of loads", 100},
    {"iTLB-load-misses", "iTLB-loads", "itlb_miss_percent", "% of loads", 100},
    {"stalled-cycles-frontend", "cycles", "frontend_stall_percent", "% of cycles", 100},
    {"stalled-cycles-backend", "cycles", "backend_stall_percent", "% of cycles", 100},
};

static int64_t value_of(const struct answer *totals, const char *event)
{
    vec_each(row, &totals->rows) {
        AUTO_FREE char *name = answer_text(totals, *row, "event");
        if (strcmp(name, event) == 0)
            return answer_integer(totals, *row, "value");
    }
    return 0;
}

struct derived derived_for(const struct answer *totals, const Pmcd__Row *row, int64_t elapsed_ns)
{
    AUTO_FREE char *event = answer_text(totals, row, "event"),
                   *unit = answer_text(totals, row, "unit");
    double value = (double)answer_integer(totals, row, "value");
    if (!answer_value(totals, row, "value") || elapsed_ns <= 0)
        return (struct derived){0};
    /* On a CPU the clock also runs while that is idle. */
    if (strcmp(unit, "nanoseconds") == 0) {
        const char *target = totals->summary->recording->target;
        bool with_idle = text_starts(target, "system") || text_starts(target, "cpu ");
        return (struct derived){with_idle ? "cpus" : "cpus_used",
                                with_idle ? " CPUs, busy or idle" : " CPUs used",
                                value / (double)elapsed_ns};
    }
    size_t stem = strcspn(event, ":");
    for (const struct ratio *ratio = ratios; ratio < ratios + LENGTH(ratios); ratio++) {
        if (strlen(ratio->event) != stem || strncmp(ratio->event, event, stem) != 0)
            continue;
        /* With the same modifiers, or the two would not be about the same code. */
        AUTO_FREE char *other = mem_printf("%s%s", ratio->per, event + stem);
        int64_t per = value_of(totals, other);
        if (per > 0)
            return (struct derived){ratio->key, ratio->words, ratio->factor * value / (double)per};
    }
    value *= answer_value(totals, row, "scale") ? answer_real(totals, row, "scale") : 1;
    return (struct derived){NULL, " a second", value * SECOND / (double)elapsed_ns};
}

bool derived_is_unsupported(const struct answer *counts, const Pmcd__Row *row)
{
    return answer_value(counts, row, "supported") && !answer_integer(counts, row, "supported");
}
