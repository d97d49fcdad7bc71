#include "control/contention.h"

#include <inttypes.h>

void contention_note_others(struct recording *recording)
{
    vec_each(other, &recording->daemon->recordings) {
        if (*other == recording || !recording_is_with_collector(*other) ||
            !plan_competes(&recording->run.plan, &(*other)->run.plan))
            continue;
        struct recording *pair[] = {recording, *other};
        for (size_t i = 0; i < LENGTH(pair); i++) {
            AUTO_FREE char *which =
                pair[i]->is_confined
                    ? mem_strdup("another recording")
                    : mem_printf("recording %" PRId64, pair[1 - i]->totals.recording_id);
            AUTO_FREE char *text = mem_printf("%s also uses the PMU; the two compete for its "
                                              "counters, and take turns if those are too few",
                                              which);
            recording_add_notice(pair[i], text);
        }
    }
}

void contention_note_multiplexing(struct recording *recording)
{
    const struct plan *plan = &recording->run.plan;
    for (size_t i = 0; i < plan->events.len; i++) {
        struct tally tally = recording->last_totals[i];
        if ((double)tally.running_ns >= 0.99 * (double)tally.enabled_ns)
            continue;
        AUTO_FREE char *text = mem_printf(
            "%s had a counter for only %.0f%% of the time, and its weights are not scaled",
            plan->events.at[i].name, 100.0 * (double)tally.running_ns / (double)tally.enabled_ns);
        recording_add_notice(recording, text);
    }
}
