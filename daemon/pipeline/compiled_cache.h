/*
 * The code that one process's runtime has compiled, by address. Other code may take its place at
 * any time, so a sample is given it only on evidence that it was there when that was taken.
 */
#pragma once

#include "pipeline/app_cache.h"
#include "runtime/step.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct compiled_cache {
    struct app_cache *cache;
    bool has_epochs;

    VEC(struct cached_range) ranges; /* by address, without overlap */
    struct map unknown;              /* by address: what has come of asking about it */
};

/* What is not known yet will be part of the next question. */
enum app_lookup compiled_cache_find(struct compiled_cache *compiled, uint64_t address,
                                    const struct witness *witness, const struct app_moment *sample,
                                    const struct compiled_code **found);
/* For an address that may be a caller's: it is asked about, unless it has been before. */
void compiled_cache_guess(struct compiled_cache *compiled, uint64_t address,
                          const struct app_moment *sample);
/* Checks one address's part of a reply, and keeps it if it is sound. */
void compiled_cache_take(struct compiled_cache *compiled, const struct app_frame *frame,
                         const struct app_moment *read, struct cursor *reply);
/* Drops all that no sample has needed since that time. */
void compiled_cache_forget(struct compiled_cache *compiled, int64_t unused_since);
