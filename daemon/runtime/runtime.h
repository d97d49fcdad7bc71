/*
 * The one interface to a runtime. An interpreter's folder has:
 *
 *   fields.in, layouts.inc  what generate.py measures in its headers, and the table that results
 *   describe.c              `recognise`, and the `struct runtime` named NAME_runtime
 *   walk.bpf.h              NAME_step, which copies the frames at each sample (bpf/walk.bpf.h)
 *   name.c                  `name`, which reads what a frame runs
 *   fingerprint.h           what those two must compute alike
 *
 * A runtime that compiles has its frames on the native stack. It describes its own layout, and its
 * walker takes only what would have changed by the time that it is read, so it also works without
 * BPF.
 */
#pragma once

#include <stdbool.h>

#include "model/interpreter.h"
#include "runtime/app_code.h"
#include "runtime/file.h"
#include "runtime/list.h"
#include "runtime/memory.h"
#include "runtime/step.h"

struct walk;

struct runtime {
    const char *language; /* as it is stored */
    const char *title;    /* for people */
    /* Files whose names begin so, after any "lib", are looked at as soon as they are mapped. Others
     * are only once they have been sampled. */
    const char *file_prefix;

    /* These two run only in inspectors, and trust nothing that they read. */

    /* False if the file is not this runtime. Else it fills in all but the number, or `problem`. */
    bool (*recognise)(struct runtime_file *file, struct runtime_description *description);
    /* Reads the names into `code`, which is empty. The frame is of the kind APP_CODE. */
    enum app_code_result (*name)(struct memory *memory, const struct interpreter_place *place,
                                 const struct app_frame *frame, struct app_code *code);

    /* The rest is for one that compiles. These two run in inspectors as well. */

    /* Reads the code at the address of a frame of the kind APP_COMPILED. */
    enum app_code_result (*read_code)(struct memory *memory, const struct interpreter_place *place,
                                      const struct app_frame *frame, struct compiled_code *code);
    /* NULL if it has no epochs. */
    void (*read_status)(struct memory *memory, const struct interpreter_place *place,
                        struct app_status *status);
    /* In the daemon: adds the functions of one native frame, and steps to its caller. */
    enum cut (*step)(struct step *step);
    const char *other_cure; /* if its frames cannot be had */

    /* For every runtime: its NAME_step, which an inspector runs on a thread that is blocked. */
    int (*walk)(struct walk *walk);
};

/* NULL for a number that is none. */
const struct runtime *runtime_by_number(uint32_t number);
bool runtime_is_likely(const char *path);

/* For `recognise`: says why the frames cannot be had, and returns true. */
__attribute__((format(printf, 2, 3))) bool runtime_refuse(struct runtime_description *description,
                                                          const char *format, ...);
/* The same for a version that it has no layout for, and for one that it does not fit. */
bool runtime_refuse_version(struct runtime_description *description, unsigned major, unsigned minor,
                            const char *known);
bool runtime_refuse_build(struct runtime_description *description, unsigned major, unsigned minor);
/* Likewise: `code` is any address in the file's code, and `root` that of the root. */
bool runtime_set_root(struct runtime_file *file, struct runtime_description *description,
                      uint64_t code, uint64_t root);
