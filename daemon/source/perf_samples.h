/* The source that reads samples from perf's rings, and accounts for what those had no room for. */
#pragma once

#include "source/overflow.h"
#include "source/source.h"

struct source *perf_samples_new(struct source base);
/* For a sample of one of its events that has come another way. It sets the channel and any weight
 * that is 0. */
void perf_samples_hand_over(struct source *source, const struct pmu_event *event,
                            struct sample *sample);

/* Another source, whose event writes to the same rings. It must come after this one in the list. */
struct ring_guest {
    struct source *source;
    unsigned channel;
    /* For each sample of that channel. */
    void (*take_sample)(struct source *source, const struct sample *sample);
    /* The rest may be NULL. For every record, after that; it must call ring_release. */
    void (*finish_record)(struct source *source, struct ring *ring,
                          const struct ring_record *record);
    /* How many of the records that a ring lost were samples. `index` is among the contexts' CPUs.
     */
    uint64_t (*count_lost_samples)(struct source *source, size_t index, struct lost_records lost);
};
void perf_samples_share(struct source *source, struct ring_guest guest);

/* One that knows better than the kernel what some samples weigh. */
struct sample_weigher {
    struct source *source;
    void (*weigh)(struct source *source, const struct pmu_event *event, struct sample *sample);
};
void perf_samples_weigh_by(struct source *source, struct sample_weigher weigher);
