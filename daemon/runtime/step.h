/*
 * What the `step` of a runtime that compiles is given, and may ask. It runs in the daemon, once for
 * each native frame in its code, and sees only the sample and what inspectors have answered. What
 * is not known yet is asked for, and the sample is tried again. pipeline/compiled_frames.c
 * implements it.
 */
#pragma once

#include "base/stack.h"
#include "model/interpreter.h"
#include "model/sample.h"
#include "runtime/app_code.h"
#include "runtime/compiled.h"

struct step {
    const struct runtime_layout *layout;
    struct cursor taken; /* each a struct app_frame, from the BPF program */
    int64_t time;        /* of the sample */

    uint64_t *registers; /* of the frame, which are to become its caller's */
    uint64_t address;    /* in the instruction that was interrupted, or in the call */
    bool is_interrupted;
    bool is_innermost; /* of the runtime's frames */
    bool is_generated; /* or else it is in the `builtins` */
};

/* From the copy of the stack. If it is not there, this gives 0, and the stack ends here. */
uint64_t step_read(struct step *step, uint64_t address);
/* The same, but it ends nothing. */
uint64_t step_peek(const struct step *step, uint64_t address);
bool step_is_generated(const struct step *step, uint64_t address);
bool step_is_builtin(const struct step *step, uint64_t address);

/* For a runtime without epochs: what the sample has that may be the code's `owner`, or zeros. */
struct witness {
    uint64_t owners[5];
};

static inline bool witness_has(const struct witness *witness, uint64_t owner)
{
    for (size_t i = 0; owner && i < LENGTH(witness->owners); i++)
        if (witness->owners[i] == owner)
            return true;
    return false;
}

/* The code of this frame, if that is sure to be what was there; else NULL. With epochs, `witness`
 * is NULL. */
const struct compiled_code *step_find_code(struct step *step, const struct witness *witness);
/* After that has failed: whether the runtime has said that the code is none of its own. */
bool step_code_is_foreign(const struct step *step);

/* A function as the daemon keeps it. */
struct app_function {
    struct module *module;
    uint64_t start, end; /* see struct app_code */
    VEC(struct app_line) lines;
};
/* NULL if it is not sure either. */
const struct app_function *step_find_function(struct step *step, const struct app_frame *frame);
bool step_function_has_source(const struct app_function *function);

/* These add frames, innermost first. A NULL function gives the mark for the last failure. */
void step_add_function(struct step *step, const struct app_function *function, uint32_t position);
/* A scope with all that it is inlined into, in place of the native frame. */
void step_add_scopes(struct step *step, const struct compiled_code *code, uint32_t scope);
void step_name_native(struct step *step, const char *name);
/* Leaves out the native frame, since a function that is added next stands for it. */
void step_drop_native(struct step *step);

/* The last thing to do. These make the registers the caller's, or say why they cannot. */
enum cut step_by_frame_rule(struct step *step, struct frame_rule rule);
/* For code that is not known: by the frame pointer if the process keeps one throughout. */
enum cut step_without_code(struct step *step);
