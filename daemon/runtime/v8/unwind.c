/* One step through V8's frames on x86-64. They are linked by the frame pointer. */
#include "runtime/v8/fingerprint.h"
#include "runtime/v8/v8.h"

enum { MOST_PUSHED = 32 }; /* words, by a builtin that has no frame of its own */
enum { MOST_PASSED = 64 };
enum { LAST_TO_COPY_BUILTINS = 10 }; /* later versions map their file a second time */
/* Closures that BPF has not told of are looked up anew about four times a second. */
enum { PERIOD_BITS = 28 };

static const struct frame_rule by_frame_pointer = {.has_fp = true};

/* What the frame pointer points at. */
struct frame {
    uint64_t marker;   /* twice its type, if it is not a function's */
    uint64_t closure;  /* or 0 */
    uint64_t bytecode; /* if it is interpreted or baseline code; else anything */
    struct app_frame taken;
};

static const struct v8_layout *layout_of(const struct step *step)
{
    return (const struct v8_layout *)step->layout;
}

/* 0 if it has not been pushed yet. */
static uint64_t slot(const struct step *step, int offset)
{
    uint64_t address = step->registers[ARCH_FP] + offset;
    return address >= step->registers[ARCH_SP] ? step_peek(step, address) : 0;
}

/* The BPF program has them in the same order, with few others between. */
static struct app_frame find_taken(struct step *step, uint64_t closure)
{
    struct app_frame taken;
    struct cursor in = step->taken;
    for (unsigned passed = 0; closure && in.left && passed < MOST_PASSED; passed++) {
        struct cursor before = in;
        cursor_copy(&in, &taken, sizeof(taken));
        if (taken.details[1] == closure && !taken.details[0]) {
            step->taken = before;
            return taken;
        }
    }
    return (struct app_frame){0};
}

static struct frame read_frame(struct step *step)
{
    struct frame frame = {slot(step, V8_MARKER)};
    if (V8_IS_OBJECT(frame.marker))
        frame = (struct frame){0, slot(step, V8_FUNCTION), slot(step, V8_BYTECODE)};
    else if (frame.marker == 2 * layout_of(step)->frame_builtin_exit && !step->is_interrupted)
        frame.closure = slot(step, V8_CALLED_BUILTIN);
    frame.closure = V8_IS_OBJECT(frame.closure) ? frame.closure : 0;
    frame.bytecode = V8_IS_OBJECT(frame.bytecode) ? frame.bytecode : 0;
    frame.taken = find_taken(step, frame.closure);
    return frame;
}

/* See v8_read_function. */
static const struct app_function *find_function(struct step *step, const struct frame *frame,
                                                bool wants_lines)
{
    struct app_frame asked = {frame->taken.code,
                              {wants_lines ? hash_add(1, frame->taken.position) : 0}};
    asked.fingerprint = frame->taken.fingerprint ^ asked.details[0];
    if (!asked.code) {
        asked.details[0] = wants_lines ? frame->bytecode : 0;
        asked.details[1] = frame->closure;
        asked.fingerprint = hash_add(hash_add(hash_add(1, frame->closure), asked.details[0]),
                                     (uint64_t)step->time >> PERIOD_BITS);
    }
    return step_find_function(step, &asked);
}

/* The interpreter keeps it as a distance from the array. Other frames have something else there. */
static uint32_t interpreted_position(const struct step *step, const struct frame *frame)
{
    uint64_t distance = slot(step, V8_OFFSET);
    int64_t position = (int64_t)(distance >> 32) - layout_of(step)->bytecode_start + 2;
    return frame->bytecode && V8_IS_INTEGER(distance) && position >= 0 ? MAX(position, 1)
                                                                       : V8_NO_POSITION;
}

static enum cut add_function(struct step *step, const struct frame *frame, uint32_t position)
{
    const struct app_function *function = find_function(step, frame, position);
    /* A closure alone is no evidence: another may have come to lie there. */
    bool is_sure =
        frame->taken.code || position || (function && !step_function_has_source(function));
    step_add_function(step, is_sure ? function : NULL, position);
    return step_by_frame_rule(step, by_frame_pointer);
}

/* Most builtins have no frame, and the first address of code on the stack is then the caller's. */
static bool return_to_caller(struct step *step, const struct frame *frame)
{
    uint64_t *registers = step->registers, at = registers[ARCH_SP];
    uint64_t end = MIN(at + 8 * MOST_PUSHED, registers[ARCH_FP] + V8_FUNCTION);
    while (at < end && !step_is_generated(step, step_peek(step, at)) &&
           !step_is_builtin(step, step_peek(step, at)))
        at += 8;
    if (at >= end)
        return false;
    /* In a builtin's own frame, that may be left over from earlier calls. */
    const struct app_function *function = find_function(step, frame, false);
    if (function && !step_function_has_source(function))
        return false;
    registers[ARCH_PC] = step_peek(step, at);
    registers[ARCH_SP] = at + 8;
    return true;
}

static enum cut leave_builtin(struct step *step, const struct frame *frame)
{
    if (!frame->closure)
        return step_by_frame_rule(step, by_frame_pointer);
    if (step->is_interrupted && return_to_caller(step, frame))
        return CUT_NONE;
    return add_function(step, frame, interpreted_position(step, frame));
}

static enum cut leave_optimised(struct step *step, const struct frame *frame,
                                const struct witness *witness, const struct compiled_code *code)
{
    struct frame_rule rule = compiled_rule_at(code, step->address);
    bool has_frame = rule.has_fp && frame->closure;
    /* Where BPF has told which functions there were, the code must be of one of them. */
    if (has_frame && frame->taken.code && frame->taken.fingerprint != code->header.owner) {
        step_drop_native(step);
        return add_function(step, frame, V8_NO_POSITION);
    }
    if (!has_frame && step->taken.left && !witness_has(witness, code->header.owner))
        step_drop_native(step);
    else
        step_add_scopes(step, code, has_frame ? compiled_scope_at(code, step->address) : 1);
    return step_by_frame_rule(step, rule);
}

/* A caller in a function's frame is that function, whatever has come to lie at its address since.
 */
static bool is_own_code(const struct step *step, const struct frame *frame)
{
    return !step->is_interrupted && frame->closure &&
           layout_of(step)->major > LAST_TO_COPY_BUILTINS;
}

enum cut v8_unwind(struct step *step)
{
    const struct v8_layout *layout = layout_of(step);
    struct witness witness = {0};
    struct app_frame taken;
    /* The first that BPF gives are for a function that has no frame yet, or none any more. */
    struct cursor in = step->taken;
    for (size_t i = 2; step->is_interrupted && i < LENGTH(witness.owners); i++) {
        cursor_copy(&in, &taken, sizeof(taken));
        witness.owners[i] = taken.fingerprint;
    }
    struct frame frame = read_frame(step);
    witness.owners[1] = frame.bytecode;
    if (!step->is_generated)
        return leave_builtin(step, &frame);
    if (frame.marker > 2 * layout->frame_exit && frame.marker < 2 * layout->frame_interpreted) {
        step_name_native(step, "WebAssembly");
        return step_by_frame_rule(step, by_frame_pointer);
    }
    const struct app_function *late =
        frame.closure && !frame.taken.code ? find_function(step, &frame, false) : NULL;
    witness.owners[0] = late ? late->start : frame.taken.fingerprint;
    const struct compiled_code *code = step_find_code(step, &witness);
    if (code && code->header.kind == V8_OPTIMISED)
        return leave_optimised(step, &frame, &witness, code);
    if (code && code->header.kind == V8_REGEXP && !frame.taken.code) {
        step_name_native(step, "RegExp");
        return step_by_frame_rule(step, compiled_rule_at(code, step->address));
    }
    if (code && code->header.kind == V8_BASELINE && code->header.owner == frame.bytecode) {
        step_drop_native(step);
        return add_function(step, &frame, compiled_scope_at(code, step->address));
    }
    /* Its frame is not there yet, or the code is a copy of a builtin, or is not known. */
    bool is_stub = code && code->header.kind == V8_STUB,
         is_foreign = !code && step_code_is_foreign(step) && !is_own_code(step, &frame);
    if (is_stub)
        step_name_native(step, "builtin");
    else if (frame.closure && !is_foreign)
        step_drop_native(step);
    /* A loop that was optimised while it ran keeps the interpreter's last position. */
    if (!is_stub && !(is_foreign && layout->major == LAST_TO_COPY_BUILTINS))
        frame.bytecode = 0;
    return leave_builtin(step, &frame);
}
