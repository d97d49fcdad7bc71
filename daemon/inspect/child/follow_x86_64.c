/*
 * Works out the frame at each instruction by following the code's branches. Code has one stack
 * height at each address, however it gets there.
 *
 * From a function's entry that is all there is to do. But no path leads to the targets of an
 * indirect jump, nor to a function that has no symbol. For those we suppose a frame, that of such a
 * jump or of an entry, and keep what follows from it only if the code bears it out: by returning
 * with just the return address on the stack, or by joining known code at its height. So the form
 * of a jump table does not matter. Where paths disagree, or nothing is borne out, there is no rule.
 */
#include "base/map.h"
#include "base/scope.h"
#include "inspect/child/code.h"
#include "inspect/child/code_frame_x86_64.h"

enum { CALL_ALIGNMENT = 16, MAX_JUMP_FRAMES = 6, MAX_CALL_DEPTH = 512, STEPS_PER_BYTE = 12 };
enum { FUNCTION_ALIGNMENT = 16 };
enum { BY_RETURN = 0, UNCONFIRMED = UINT32_MAX };

/* An instruction that has been reached. They are kept in that order, so a trial can be undone. */
struct code_step {
    struct code_frame frame;
    uint32_t offset, length;
};

struct path {
    size_t offset;
    struct code_frame frame;
    size_t callee; /* if it comes after a call: where that leads, or SIZE_MAX */
};
typedef VEC(struct path) path_list;

/* An indirect jump, whose frame may be that of code that nothing else leads to. */
struct jump {
    size_t offset;
    struct code_frame frame;
    bool is_borne_out; /* by such code */
};

struct follower {
    struct code_followed *result;
    struct x86_instruction *decoded; /* by offset, since most are visited several times */
    path_list branches, after_calls;
    VEC(struct jump) jumps;
    struct map jump_at;                /* (offset, height) -> index in `jumps` + 1 */
    const struct code_frame *supposed; /* the frame on trial, if it is that of a jump */
    int64_t budget;                    /* of instructions, since each may be tried several times */
};

/* What some paths have met. */
struct evidence {
    bool is_contradicted;
    /* BY_RETURN, or the number of the earliest step that they joined, or UNCONFIRMED. */
    uint32_t support;
};

static bool decode_at(const struct follower *follower, size_t offset,
                      struct x86_instruction *instruction, size_t *end)
{
    struct cursor in = follower->result->code;
    *end = offset + 1;
    if (offset >= in.left)
        return false;
    struct x86_instruction *known = &follower->decoded[offset];
    cursor_take(&in, offset);
    if (!known->length && !x86_decode(&in, known))
        return false;
    *instruction = *known;
    *end = offset + known->length;
    return true;
}

static bool same_frame(const struct code_frame *a, const struct code_frame *b)
{
    return frame_agrees(a, b) && memcmp(a->saved, b->saved, sizeof(a->saved)) == 0;
}

static bool joins_known_code(const struct follower *follower, const struct path *path,
                             struct evidence *evidence)
{
    uint32_t number = follower->result->step_of[path->offset];
    if (!number)
        return false;
    const struct code_frame *known = &follower->result->steps.at[number - 1].frame;
    if (!(follower->supposed ? same_frame : frame_agrees)(known, &path->frame))
        evidence->is_contradicted = true;
    else if (frame_is_known(known))
        evidence->support = MIN(evidence->support, number);
    return true;
}

static void add_step(struct follower *follower, const struct path *path, size_t end)
{
    struct code_followed *result = follower->result;
    vec_add(&result->steps, {path->frame, path->offset, end - path->offset});
    for (size_t at = path->offset; at < end && !result->step_of[at]; at++)
        result->step_of[at] = result->steps.len;
    follower->budget--;
}

static void undo_steps(struct follower *follower, size_t kept)
{
    struct code_followed *result = follower->result;
    for (; result->steps.len > kept; result->steps.len--) {
        const struct code_step *step = vec_last(&result->steps);
        for (size_t at = step->offset; at < step->offset + step->length; at++)
            if (result->step_of[at] == result->steps.len)
                result->step_of[at] = 0;
    }
}

/* It is noted even if its path is undone, since its frame is only ever tried. */
static void meet_jump(struct follower *follower, const struct path *path, struct evidence *evidence)
{
    if (path->frame.sp == FRAME_AT_ENTRY || !frame_is_known(&path->frame) ||
        (follower->supposed && same_frame(follower->supposed, &path->frame)))
        return;
    size_t number = map_get(&follower->jump_at, path->offset, (uint64_t)path->frame.sp);
    if (number && follower->jumps.at[number - 1].is_borne_out &&
        same_frame(&follower->jumps.at[number - 1].frame, &path->frame))
        evidence->support = BY_RETURN;
    if (number)
        return;
    vec_add(&follower->jumps, {path->offset, path->frame});
    map_put(&follower->jump_at, path->offset, (uint64_t)path->frame.sp, follower->jumps.len);
}

/* Follows one path up to a jump or a call. */
static void walk(struct follower *follower, struct path path, bool began_in_frame,
                 struct evidence *evidence)
{
    struct cursor code = follower->result->code;
    struct x86_instruction instruction;
    for (size_t end; path.offset < code.left && !joins_known_code(follower, &path, evidence) &&
                     decode_at(follower, path.offset, &instruction, &end);) {
        enum x86_flow flow = instruction.flow;
        /* A call is seen from its callee, when the registers that it may change are gone. */
        if (flow == X86_CALLS)
            frame_apply(&path.frame, &instruction);
        add_step(follower, &path, end);
        frame_apply(&path.frame, &instruction);
        path.offset = end;

        size_t target = end + instruction.distance;
        bool is_frameless = path.frame.sp == FRAME_AT_ENTRY;
        bool leaves = flow == X86_JUMPS_INDIRECTLY || (flow == X86_JUMPS && target >= code.left);
        if (flow == X86_BRANCHES || flow == X86_JUMPS)
            vec_add(&follower->branches, {target, path.frame});
        if (flow == X86_CALLS)
            vec_add(&follower->after_calls,
                    {end, path.frame, instruction.is_indirect ? SIZE_MAX : target});
        if (flow == X86_JUMPS_INDIRECTLY)
            meet_jump(follower, &path, evidence);
        /* To take down exactly the frame and then jump away is a tail call. */
        bool returns = is_frameless && (flow == X86_RETURNS || (leaves && began_in_frame));
        if (returns)
            evidence->support = BY_RETURN;
        /* Another function's frame can have the same height, with its registers elsewhere. */
        if (returns && follower->supposed && !frame_is_restored(&path.frame))
            evidence->is_contradicted = true;
        if (flow == X86_RETURNS && path.frame.sp > FRAME_AT_ENTRY)
            evidence->is_contradicted = true;
        if (flow != X86_GOES_ON && flow != X86_BRANCHES)
            return;
    }
}

/* Follows all paths from one place, up to calls. */
static struct evidence walk_branches(struct follower *follower, struct path start)
{
    struct evidence evidence = {.support = UNCONFIRMED};
    vec_add(&follower->branches, start);
    while (follower->branches.len)
        walk(follower, follower->branches.at[--follower->branches.len],
             start.frame.sp != FRAME_AT_ENTRY, &evidence);
    return evidence;
}

static bool is_misaligned(const struct code_frame *frame)
{
    return frame->sp % CALL_ALIGNMENT && !frame->fp;
}

static bool runs_to_return(struct follower *follower, size_t offset)
{
    struct x86_instruction instruction;
    while (follower->budget-- > 0 && decode_at(follower, offset, &instruction, &offset))
        if (instruction.flow > X86_BRANCHES)
            return instruction.flow == X86_RETURNS;
    return false;
}

static bool may_begin_other_code(const struct follower *follower, size_t offset)
{
    struct x86_instruction instruction;
    size_t end;
    return !decode_at(follower, offset, &instruction, &end) || follower->result->step_of[offset] ||
           instruction.is_nop;
}

/* Keeps the steps from a supposed frame if something earlier supports them, which it returns. */
static uint32_t try_frame(struct follower *follower, struct path start, unsigned depth)
{
    size_t kept = follower->result->steps.len, first_call = follower->after_calls.len;
    if (follower->budget < 0 || depth > MAX_CALL_DEPTH)
        return UNCONFIRMED;
    struct evidence evidence = walk_branches(follower, start);
    /* A call may never return, so that it does is a supposition of its own. */
    for (size_t i = first_call; !evidence.is_contradicted && i < follower->after_calls.len; i++) {
        struct path next = follower->after_calls.at[i];
        /* Only a private helper is called with the stack misaligned; more likely we guessed wrong.
         */
        if (is_misaligned(&next.frame) && !runs_to_return(follower, next.callee)) {
            evidence.is_contradicted = depth || follower->supposed;
            continue;
        }
        bool is_telling = !may_begin_other_code(follower, next.offset);
        uint32_t support = try_frame(follower, next, depth + 1);
        if (is_telling)
            evidence.support = MIN(evidence.support, support);
    }
    follower->after_calls.len = first_call;
    if (!evidence.is_contradicted && evidence.support <= kept)
        return evidence.support;
    undo_steps(follower, kept);
    return UNCONFIRMED;
}

/* Those of the jumps that were met around the code, and then that of an entry. */
static void try_likely_frames(struct follower *follower, size_t offset)
{
    size_t count = follower->jumps.len, next = count;
    while (next && follower->jumps.at[next - 1].offset > offset && follower->budget-- > 0)
        next--;
    for (size_t index = MIN(count, next + 1), tries = 0; index-- && tries < MAX_JUMP_FRAMES;
         tries++) {
        struct code_frame frame = follower->jumps.at[index].frame;
        follower->supposed = &frame;
        bool fits = try_frame(follower, (struct path){offset, frame}, 0) != UNCONFIRMED;
        follower->supposed = NULL;
        if (fits) {
            follower->jumps.at[index].is_borne_out = true;
            return;
        }
    }
    try_frame(follower, (struct path){offset, {.sp = FRAME_AT_ENTRY}}, 0);
}

/* Visits each instruction that has not been reached and does not follow on from the one before. */
static void visit_unreached(struct follower *follower, void (*visit)(struct follower *, size_t))
{
    const struct code_followed *result = follower->result;
    bool begins_block = true, is_after_data = false;
    for (size_t at = 0, end; at < result->code.left; at = end) {
        if (result->step_of[at]) {
            const struct code_step *step = &result->steps.at[result->step_of[at] - 1];
            end = step->offset + step->length;
            begins_block = true;
            is_after_data = false;
            continue;
        }
        /* A file is mapped at a page, so its bytes are aligned as its code is. */
        size_t to_alignment = -(uintptr_t)(result->code.at + at) % FUNCTION_ALIGNMENT;
        struct x86_instruction instruction;
        if (!decode_at(follower, at, &instruction, &end) || instruction.is_zeros) {
            end = at + 1; /* data, or zeros */
            begins_block = is_after_data = true;
        } else if (is_after_data && to_alignment && end - at > to_alignment) {
            /* The last of the data would swallow the start of the function after it. */
            end = at + to_alignment;
            begins_block = true;
            is_after_data = false;
        } else if (!instruction.is_nop) {
            if (begins_block)
                visit(follower, at);
            begins_block = instruction.flow > X86_BRANCHES;
        }
    }
}

/* The frame that all indirect jumps so far have, if nothing else can lead into the function. */
static const struct code_frame *only_jump_frame(const struct follower *follower)
{
    const struct code_followed *result = follower->result;
    const struct code_frame *frame = NULL;
    vec_each(step, &result->steps) {
        struct x86_instruction instruction = follower->decoded[step->offset];
        size_t end = step->offset + step->length;
        if (instruction.flow == X86_CALLS && !instruction.is_indirect &&
            end + instruction.distance - 1 < result->code.left - 1)
            return NULL;
        if (instruction.flow != X86_JUMPS_INDIRECTLY)
            continue;
        if (frame && !same_frame(frame, &step->frame))
            return NULL;
        frame = &step->frame;
    }
    return frame;
}

static void try_as_handler(struct follower *follower, size_t offset)
{
    size_t kept = follower->result->steps.len;
    if (follower->budget < 0)
        return;
    struct evidence evidence = walk_branches(follower, (struct path){offset, *follower->supposed});
    vec_each(next, &follower->after_calls)
        evidence.is_contradicted |= is_misaligned(&next->frame);
    follower->after_calls.len = 0;
    if (evidence.is_contradicted)
        undo_steps(follower, kept);
}

/* An interpreter's handlers never return: each jumps to the next, and all with the same frame. */
static void follow_handlers(struct follower *follower)
{
    const struct code_frame *shared = only_jump_frame(follower);
    if (!shared)
        return;
    struct code_frame frame = *shared;
    size_t kept = follower->result->steps.len;
    follower->supposed = &frame;
    visit_unreached(follower, try_as_handler);
    follower->supposed = NULL;
    if (!only_jump_frame(follower))
        undo_steps(follower, kept);
}

/* Returns false if paths disagree. */
static bool follow_from_entry(struct follower *follower, bool is_stub)
{
    struct cursor code = follower->result->code, start = code;
    /* A stub has pushed its index by the time that it reaches the start of the table. */
    bool is_lazy_binder = is_stub && cursor_accept(&start, "\xff\x35");
    struct path entry = {0, {.sp = is_lazy_binder ? 2 * FRAME_AT_ENTRY : FRAME_AT_ENTRY}};
    bool is_disputed = walk_branches(follower, entry).is_contradicted;
    /* A lazy stub's first jump comes straight back. */
    if (is_stub && cursor_accept(&code, "\xff\x25"))
        is_disputed |= walk_branches(follower, (struct path){6, entry.frame}).is_contradicted;
    /* A call may never return, so what follows one is taken only where no branch leads. */
    for (size_t i = 0; i < follower->after_calls.len; i++)
        is_disputed |= walk_branches(follower, follower->after_calls.at[i]).is_contradicted;
    follower->after_calls.len = 0;
    return !is_disputed;
}

static void follow(struct code_followed *result, enum code_extent extent)
{
    AUTO_FREE struct x86_instruction *decoded = mem_zeroed(result->code.left, sizeof(*decoded));
    struct follower follower = {.result = result,
                                .decoded = decoded,
                                .budget = (int64_t)result->code.left * STEPS_PER_BYTE};
    bool is_disputed = extent != CODE_STRETCH && !follow_from_entry(&follower, extent == CODE_STUB);
    if (is_disputed) {
        /* One dispute casts doubt on all that has no frame pointer to go by. */
        for (size_t i = 1; i < result->steps.len; i++) {
            struct code_frame *frame = &result->steps.at[i].frame;
            frame->sp = frame->in_register.distance = frame->in_memory.distance = 0;
            frame->return_register = 0;
        }
    }
    /* Twice, since a jump can be found after its targets have been passed. */
    for (int pass = 0; extent != CODE_STUB && pass < 2; pass++)
        visit_unreached(&follower, try_likely_frames);
    if (extent == CODE_FUNCTION && !is_disputed)
        follow_handlers(&follower);
    vec_free(&follower.branches);
    vec_free(&follower.after_calls);
    vec_free(&follower.jumps);
    map_free(&follower.jump_at);
}

static const struct code_frame *frame_at(const struct code_followed *result, uint64_t offset)
{
    uint32_t number = result->step_of[offset];
    return number ? &result->steps.at[number - 1].frame : NULL;
}

void code_follow(struct code_followed *cache, struct cursor code, enum code_extent extent,
                 uint64_t offset, struct rule_draft *draft)
{
    code.left = MIN(code.left, CODE_LONGEST);
    if (offset >= code.left)
        return;
    if (cache->code.at != code.at || cache->code.left != code.left) {
        code_followed_free(cache);
        *cache = (struct code_followed){code, mem_zeroed(code.left, sizeof(*cache->step_of))};
        follow(cache, extent);
    }
    const struct code_frame *frame = frame_at(cache, offset);
    /* What never returns still shares the frame pointer of its function. */
    for (size_t back = offset; !frame && extent != CODE_STRETCH && back > 0; back--)
        if (frame_at(cache, back - 1) && frame_at(cache, back - 1)->fp)
            frame = frame_at(cache, back - 1);
    if (frame)
        frame_draft_rule(frame, draft);
}

/* Instructions differ in length here, so from an arbitrary byte there is no telling what follows.
 */
bool code_find_return(const struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    (void)binary, (void)address, (void)draft;
    return false;
}
