#include "pipeline/compiled_frames.h"

#include "runtime/runtime.h"

/* All of a runtime's code is within reach of a call with a 32-bit distance. */
static const uint64_t code_reach = UINT64_C(1) << 31;

static struct compiled_frames *frames_of(const struct step *step)
{
    return (void *)((const char *)step - offsetof(struct compiled_frames, step));
}

uint64_t step_read(struct step *step, uint64_t address)
{
    struct unwind_frame *frame = frames_of(step)->frame;
    uint64_t value = 0;
    frame->outcome = frame->outcome ?: stack_copy_read(frame->stack, address, 8, &value);
    return value;
}

uint64_t step_peek(const struct step *step, uint64_t address)
{
    uint64_t value = 0;
    stack_copy_read(frames_of(step)->frame->stack, address, 8, &value);
    return value;
}

bool step_is_generated(const struct step *step, uint64_t address)
{
    const struct mapping *mapping = space_find(frames_of(step)->space, address, step->time);
    return mapping && mapping->module->kind == MODULE_GENERATED;
}

static bool is_builtin(const struct compiled_frames *frames, struct code_address at)
{
    if (at.module != frames->helper.module)
        return false;
    struct offset_range builtins = at.module->file.runtime->builtins;
    return at.offset >= builtins.start && at.offset < builtins.end;
}

bool step_is_builtin(const struct step *step, uint64_t address)
{
    const struct mapping *mapping = space_find(frames_of(step)->space, address, step->time);
    return mapping && is_builtin(frames_of(step), mapping_locate(mapping, address));
}

/* Where a frame's size is in its code, each question would else gain only one frame. */
static void guess_callers(struct compiled_frames *frames)
{
    struct step *step = &frames->step;
    const struct stack_copy *stack = frames->frame->stack;
    uint64_t word;
    for (uint64_t at = step->registers[ARCH_SP]; stack_copy_read(stack, at, 8, &word) == RULE_OK;
         at += 8)
        if (word - step->address + code_reach < 2 * code_reach && step_is_generated(step, word - 1))
            compiled_cache_guess(&frames->process->compiled, word - 1, &frames->moment);
}

static bool note_lookup(struct compiled_frames *frames, enum app_lookup lookup)
{
    frames->is_awaited |= lookup == APP_AWAITED;
    frames->failure = lookup == APP_FOUND ? frames->failure : lookup;
    return lookup == APP_FOUND;
}

const struct compiled_code *step_find_code(struct step *step, const struct witness *witness)
{
    struct compiled_frames *frames = frames_of(step);
    struct compiled_cache *compiled = &frames->process->compiled;
    size_t wanted = compiled->cache->wanted.len;
    const struct compiled_code *code;
    if (note_lookup(frames,
                    compiled_cache_find(compiled, step->address, witness, &frames->moment, &code)))
        return code;
    if (compiled->has_epochs && frames->failure == APP_AWAITED &&
        (compiled->cache->wanted.len > wanted || step->is_innermost))
        guess_callers(frames);
    return NULL;
}

bool step_code_is_foreign(const struct step *step)
{
    return frames_of(step)->failure == APP_FOREIGN;
}

const struct app_function *step_find_function(struct step *step, const struct app_frame *frame)
{
    struct compiled_frames *frames = frames_of(step);
    const struct app_function *function = NULL;
    note_lookup(frames, app_names_find(&frames->process->names, frame, &frames->moment, &function));
    return function;
}

bool step_function_has_source(const struct app_function *function)
{
    return function->module->kind == MODULE_APP_FUNCTION;
}

void step_add_function(struct step *step, const struct app_function *function, uint32_t position)
{
    struct compiled_frames *frames = frames_of(step);
    struct trace *trace = frames->frame->trace;
    frames->lacks_names |= !function;
    if (trace->count < frames->frame->most_frames)
        trace->frames[trace->count++] = app_names_locate(
            &frames->process->names, function ? APP_FOUND : frames->failure, function, position);
}

void step_drop_native(struct step *step)
{
    frames_of(step)->frame->trace->count -= !frames_of(step)->keeps_generated;
}

void step_add_scopes(struct step *step, const struct compiled_code *code, uint32_t scope)
{
    if (!code->scopes.len)
        return;
    step_drop_native(step);
    for (const struct compiled_scope *at; scope; scope = at->caller) {
        at = &code->scopes.at[scope - 1];
        struct app_frame frame = {at->code, .fingerprint = at->fingerprint};
        step_add_function(step, step_find_function(step, &frame), at->position);
    }
}

void step_name_native(struct step *step, const char *name)
{
    struct compiled_frames *frames = frames_of(step);
    struct trace *trace = frames->frame->trace;
    const struct app_cache *cache = &frames->process->cache;
    if (*name && !frames->keeps_generated)
        trace->frames[trace->count - 1] = (struct code_address){
            app_functions_get_stub(cache->functions, cache->language, name), 0};
}

enum cut step_by_frame_rule(struct step *step, struct frame_rule rule)
{
    uint64_t *registers = step->registers, sp = registers[ARCH_SP];
    uint64_t base = rule.base_register ? registers[rule.base_register - 1] : sp;
    rule.distance = rule.base_register ? rule.base_distance : rule.distance;
    uint64_t end = rule.has_fp ? registers[ARCH_FP] + 16 : base + MAX(rule.distance, 0);
    /* What a call leaves in the registers is the callee's. */
    bool uses_register = rule.pc_register && step->is_interrupted;
    if (rule.has_fp ? registers[ARCH_FP] < sp || registers[ARCH_FP] % 8
                    : rule.distance < 8 && !uses_register)
        return CUT_NO_RULES;
    registers[ARCH_SP] = rule.sp_register ? registers[rule.sp_register - 1] : end;
    registers[ARCH_PC] = uses_register ? registers[rule.pc_register - 1] : step_read(step, end - 8);
    if (rule.has_fp || rule.saves_fp)
        registers[ARCH_FP] = step_read(step, end - 16);
    return registers[ARCH_SP] < sp ? CUT_NO_RULES : CUT_NONE;
}

enum cut step_without_code(struct step *step)
{
    bool is_foreign = step_code_is_foreign(step);
    if (!is_foreign) {
        step_drop_native(step);
        step_add_function(step, NULL, 0);
    }
    return is_foreign || frames_of(step)->keeps_generated
               ? step_by_frame_rule(step, (struct frame_rule){.has_fp = true})
               : CUT_APP_FRAMES;
}

static bool take_frame(struct unwind_helper *helper, struct unwind_frame *frame)
{
    struct compiled_frames *frames = (struct compiled_frames *)helper;
    struct code_address at = frame->trace->frames[frame->trace->count - 1];
    struct step *step = &frames->step;
    step->is_generated = at.module->kind == MODULE_GENERATED;
    if (!step->is_generated && !is_builtin(frames, at))
        return false;
    frames->frame = frame;
    step->registers = frame->registers;
    step->is_interrupted = frame->is_interrupted;
    step->is_innermost = frame->is_first;
    step->address = frame->registers[ARCH_PC] - !frame->is_interrupted;
    frame->cut = runtime_by_number(frames->process->place.number)->step(step);
    return true;
}

static enum app_lookup find_epochs(struct compiled_frames *frames)
{
    struct app_frame taken;
    struct cursor in = frames->step.taken;
    cursor_copy(&in, &taken, sizeof(taken));
    if (taken.kind != APP_EPOCHS)
        return app_process_find_epochs(frames->process, &frames->moment);
    for (size_t i = 0; i < EPOCHS; i++)
        frames->moment.epochs[i] = (struct epoch_range){taken.details[i], taken.details[i]};
    return APP_FOUND;
}

enum app_lookup compiled_frames_begin(struct compiled_frames *frames, struct compiled_sample sample)
{
    struct app_process *process = sample.process;
    *frames =
        (struct compiled_frames){{take_frame, sample.runtime},
                                 {&process->place.layout, sample.taken, sample.time},
                                 .process = process,
                                 .space = sample.space,
                                 .moment = {sample.time},
                                 .keeps_generated = sample.has_perf_map || process->has_perf_map,
                                 .failure = APP_UNREADABLE};
    if (!app_process_can_be_read(process, sample.time))
        return APP_UNREADABLE;
    enum app_lookup lookup = process->compiled.has_epochs ? find_epochs(frames) : APP_FOUND;
    return lookup == APP_UNREADABLE ? APP_FOUND : lookup; /* its frames are then marked */
}

void compiled_frames_mark_collecting(struct trace *trace, const struct module *runtime,
                                     struct code_address mark)
{
    for (size_t i = 0; i < trace->count && trace->count < STACK_MAX_FRAMES; i++) {
        struct code_address *frame = &trace->frames[i];
        if (frame->module == runtime &&
            offset_is_in(frame->offset, runtime->file.runtime->collectors)) {
            memmove(frame + 2, frame + 1, (trace->count++ - i - 1) * sizeof(*frame));
            frame[1] = mark;
            return;
        }
    }
}
