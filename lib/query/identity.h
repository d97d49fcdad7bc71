/* A task's unit, container and service, and the filters by those and by its program. */
#pragma once

#include "base/intern.h"
#include "wire/wire.h"

enum identity_key {
    IDENTITY_EXE,
    IDENTITY_SERVICE,
    IDENTITY_UNIT,
    IDENTITY_CONTAINER,
    IDENTITY_KEYS
};

/* Here and below, texts are numbers in `texts`, and 0 where there is none. */
struct identity {
    uint32_t of[IDENTITY_KEYS];
};

/* What is stored. An older file or host has no `script` and no `container`. */
struct identity_facts {
    uint32_t comm, exe, script, cgroup, container;
};

struct identity_filter {
    char *globs[IDENTITY_KEYS]; /* clean text, or NULL */
    bool is_exact[IDENTITY_KEYS];
    struct map of_cgroups; /* the unit's text, above the container's + 1 */
    /* For the hint: whether any name fitted each glob, and some of those that did not. */
    bool has_fitted[IDENTITY_KEYS];
    uint32_t refused[IDENTITY_KEYS][3];
};

struct identity_filter identity_filter_of(const Pmcd__Filter *filter);
bool identity_filter_is_set(const struct identity_filter *filter);
struct identity identity_find(struct identity_filter *filter, struct intern *texts,
                              struct identity_facts facts);
bool identity_passes(struct identity_filter *filter, const struct intern *texts,
                     struct identity identity);
/* A new string, if a glob has fitted none of the names that it was shown; else NULL. */
char *identity_hint(const struct identity_filter *filter, const struct intern *texts);
void identity_filter_release(struct identity_filter *filter);
