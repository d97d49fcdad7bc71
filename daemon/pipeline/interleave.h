/* Puts an application's frames among the native ones: each just outside the frame that runs it. */
#pragma once

#include "unwind/unwind.h"

/* An app_frame with its name. */
struct app_step {
    enum app_frame_kind kind; /* not APP_COLLECTING, which is a frame like any other by now */
    union {
        struct code_address at;
        uint64_t stack_address;
    };
};

/* The caller fills in the fields up to `collecting` for each trace. Empty when zeroed. */
struct interleaving {
    VEC(struct app_step) steps; /* innermost first */
    enum cut cut;               /* why there may be more */
    const struct module *runtime;
    uint64_t sp; /* as the sample was taken */
    bool may_be_on_fiber;
    struct code_address collecting; /* the frame for the runtime's `collectors` */

    VEC(struct code_address) merged;
};

/* The trace must have been unwound from a copy of the stack. Its `tops` are spoilt. */
void interleave(struct interleaving *interleaving, struct trace *trace);
void interleaving_release(struct interleaving *interleaving);
