/*
 * Unwinds one sample through the code of a runtime that compiles, whose frames are on the native
 * stack. It stands between the unwinder and that runtime's `step` (runtime/step.h).
 */
#pragma once

#include "pipeline/app_process.h"
#include "unwind/unwind.h"

struct compiled_frames {
    struct unwind_helper helper;
    struct step step;
    struct unwind_frame *frame; /* the one in hand */

    struct app_process *process;
    const struct space *space;
    struct app_moment moment;
    bool keeps_generated;    /* the native frames too, for a perf map to name */
    enum app_lookup failure; /* of the last look-up */

    /* The outcome. */
    bool is_awaited, lacks_names;
};

struct compiled_sample {
    struct app_process *process;
    const struct module *runtime; /* the file that it runs */
    const struct space *space;
    int64_t time;
    struct cursor taken; /* by the BPF program */
    bool has_perf_map;
};

/* Only after APP_FOUND may the caller pass `helper` to the unwinder. */
enum app_lookup compiled_frames_begin(struct compiled_frames *frames,
                                      struct compiled_sample sample);
/* Puts the mark just outside the runtime's `collectors`, if the trace goes through them. */
void compiled_frames_mark_collecting(struct trace *trace, const struct module *runtime,
                                     struct code_address mark);
