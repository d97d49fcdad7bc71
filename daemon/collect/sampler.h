/* Turns one recording's sample records into rows, in place where their unwind rules are known. */
#pragma once

#include "collect/jit.h"
#include "collect/overflow.h"
#include "collect/rulebook.h"
#include "collect/waits.h"
#include "pmu/contexts.h"
#include "pmu/record.h"
#include "track/kernel_code.h"
#include "track/tracker.h"

/* What all of the collector's samplers share. */
struct workbench {
    struct rulebook rules;
    struct kernel_code kernel;
    struct jit_maps jit;
    size_t parked_bytes;
    struct trace trace;
    uint8_t scratch[RING_LARGEST_RECORD];
};

/* Whether so many samples wait for rules that they should have them as fast as can be. */
static inline bool workbench_is_crowded(const struct workbench *bench)
{
    return bench->parked_bytes > 4 << 20;
}

/* The caller sets the first four fields, and zeroes the rest. */
struct sampler {
    struct workbench *bench;
    const struct contexts *contexts;
    struct tracker *tracker;
    struct batch *batch;

    struct waits waits;          /* with the event off-cpu */
    VEC(struct parked *) parked; /* waiting for rules, oldest first */
    size_t parked_bytes;
    int64_t began; /* earlier samples were taken while we attached, and are no part of it */
    int64_t ended; /* nor are later ones, taken while its events were being disabled */
    VEC(struct overflow) overflows; /* in the order of the contexts' rings */
    uint64_t weights[EVENT_MAX];    /* of the samples so far */
};

void sampler_begin(struct sampler *sampler, int64_t time);
void sampler_release(struct sampler *sampler);
/* `index` is that of the ring among the contexts'. */
void sampler_drain(struct sampler *sampler, size_t index, uint64_t head);
/* Tries the parked samples again. Those parked before `expiry` are stored as far as they get. */
void sampler_retry(struct sampler *sampler, int64_t expiry);
/* Asks the kernel for the losses up to `time` that no record has reported. Every ring must have
 * been drained. Unless it `is_last`, only rings that have been full are asked about. */
void sampler_settle_losses(struct sampler *sampler, int64_t time, bool is_last);
/* The time of the oldest parked sample, or INT64_MAX. */
int64_t sampler_oldest(const struct sampler *sampler);
