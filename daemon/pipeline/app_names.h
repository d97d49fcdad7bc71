/*
 * The names of one process's functions, by the fingerprints that its frames have. Each is read with
 * its whole line table as soon as it is first seen. So it outlives the code, and the process.
 */
#pragma once

#include "pipeline/app_cache.h"
#include "runtime/step.h"

/* The caller sets the first field, and zeroes the rest. */
struct app_names {
    struct app_cache *cache;
    struct map known;
};

/* What is not known yet will be part of the next question. */
enum app_lookup app_names_find(struct app_names *names, const struct app_frame *frame,
                               const struct app_moment *sample,
                               const struct app_function **function);
/* The frame for a function that was found or, for any other outcome, the mark. */
struct code_address app_names_locate(const struct app_names *names, enum app_lookup lookup,
                                     const struct app_function *function, uint32_t position);
/* Checks one frame's part of a reply, and keeps it if it is sound. */
void app_names_take(struct app_names *names, const struct app_frame *frame,
                    const struct app_moment *read, struct cursor *reply);
/* Drops all that no sample has needed since that time. */
void app_names_forget(struct app_names *names, int64_t unused_since);
