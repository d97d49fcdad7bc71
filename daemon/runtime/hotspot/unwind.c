/* One step through HotSpot's frames on x86-64. */
#include "runtime/hotspot/hotspot.h"

/* What an interpreted frame has below its frame pointer. */
enum { CALLERS_SP = -8, METHOD = -24, BYTECODE = -64, LAST_FIXED_SLOT = -72 };
enum { R13 = 13 }; /* the bytecode that is being run, and at a method's entry the caller's sp */

static bool is_within(const struct app_function *method, uint64_t bytecode)
{
    return bytecode >= method->start && bytecode < method->end;
}

static void add_interpreted_method(struct step *step)
{
    uint64_t fp = step->registers[ARCH_FP], address = step_read(step, fp + METHOD);
    if (!address)
        return;
    struct app_frame frame = {address, .fingerprint = hotspot_fingerprint(address)};
    const struct app_function *method = step_find_function(step, &frame);
    /* The frame has it as of the last call. */
    uint64_t bytecode = step_peek(step, fp + BYTECODE);
    if (method && step->is_innermost && is_within(method, step->registers[R13]))
        bytecode = step->registers[R13];
    step_add_function(step, method,
                      method && is_within(method, bytecode) ? bytecode - method->start + 1
                                                            : HOTSPOT_NO_POSITION);
}

static enum cut leave_interpreter(struct step *step, struct frame_rule rule)
{
    uint64_t *registers = step->registers, fp = registers[ARCH_FP], sp = registers[ARCH_SP];
    if (!rule.has_fp || !rule.sp_register || fp < sp)
        return step_by_frame_rule(step, rule);
    /* While the frame is being filled in, the time is its caller's. */
    if (sp <= fp + LAST_FIXED_SLOT)
        add_interpreted_method(step);
    registers[R13] = sp <= fp + CALLERS_SP ? step_read(step, fp + CALLERS_SP) : registers[R13];
    rule.sp_register = R13 + 1;
    return step_by_frame_rule(step, rule);
}

static enum cut leave_method(struct step *step, const struct compiled_code *code,
                             struct frame_rule rule)
{
    const uint64_t *details = code->header.details;
    uint64_t pc = step->registers[ARCH_PC], address = step->address;
    /* A frame that is to be deoptimised returns to a handler, and keeps where it really was. */
    if (pc == details[HOTSPOT_DEOPTIMISER] || pc == details[HOTSPOT_HANDLE_DEOPTIMISER]) {
        address = step_read(step, step->registers[ARCH_SP] + details[HOTSPOT_ORIGINAL_PC]) - 1;
    } else if (step->is_interrupted && details[HOTSPOT_STUBS] && pc >= details[HOTSPOT_STUBS]) {
        /* Nearly always one that the method has just called, to get to the interpreter. */
        step_drop_native(step);
        return step_by_frame_rule(step, (struct frame_rule){8});
    }
    bool is_at_edge = !rule.saves_fp && !rule.has_fp;
    step_add_scopes(step, code,
                    is_at_edge ? code->scopes.len > 0 : compiled_scope_at(code, address));
    return step_by_frame_rule(step, rule);
}

/* Such a stub drops a compiled frame, lays out empty interpreted ones, and has them filled in.
 * Until it ends, they hold whatever was on the stack, which may be another method. */
static enum cut leave_deoptimiser(struct step *step, const uint64_t *details,
                                  struct frame_rule rule)
{
    if (step->is_interrupted)
        return CUT_APP_FRAMES;
    enum cut cut = step_by_frame_rule(step, rule);
    uint64_t caller = step->registers[ARCH_PC];
    bool is_rebuilding =
        caller >= details[HOTSPOT_INTERPRETER_START] && caller < details[HOTSPOT_INTERPRETER_END];
    return !cut && is_rebuilding ? CUT_APP_FRAMES : cut;
}

enum cut hotspot_unwind(struct step *step)
{
    const struct compiled_code *code = step_find_code(step, NULL);
    if (!code)
        return step_without_code(step);
    struct frame_rule rule = compiled_rule_at(code, step->address);
    if (code->header.kind == HOTSPOT_METHOD)
        return leave_method(step, code, rule);
    step_name_native(step, buffer_text(&code->name));
    if (code->header.kind == HOTSPOT_INTERPRETER)
        return leave_interpreter(step, rule);
    if (code->header.details[HOTSPOT_INTERPRETER_END])
        return leave_deoptimiser(step, code->header.details, rule);
    /* The rest of a virtual thread's frames are in the heap, until it returns to them. */
    if (step->registers[ARCH_PC] == code->header.details[HOTSPOT_RETURN_BARRIER])
        return CUT_APP_FRAMES;
    enum cut cut = step_by_frame_rule(step, rule);
    /* The barrier at a method's entry has a placeholder between its frame and its return address.
     */
    return !cut && step->registers[ARCH_PC] == UINT64_MAX
               ? step_by_frame_rule(step, (struct frame_rule){8})
               : cut;
}
