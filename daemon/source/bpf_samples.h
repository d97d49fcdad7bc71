/* The source that reads the BPF program's rings, lets them grow, and accounts for what it missed.
 */
#pragma once

#include "source/perf_samples.h"

/* `samples` reads perf's own rings, which still tell of throttling and of context switches. */
struct source *bpf_samples_new(struct source base, struct source *samples);

/* Another source, which takes one kind of the tracing programs' records. It must come later in the
 * list. */
struct traced_taker {
    struct source *source;
    /* The sample has only the user's frames, and neither a channel nor a weight. */
    void (*take)(struct source *source, const union capture_detail *detail, struct sample *sample);
};
void bpf_samples_route(struct source *source, enum capture_kind kind, struct traced_taker taker);
