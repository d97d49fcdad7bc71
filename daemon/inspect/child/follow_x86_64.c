/*
 * Works out a function's frame at each of its instructions by following its branches from the
 * entry. Compiled code has one stack height at each address, however it gets there. Where paths
 * disagree, or none leads, or the stack pointer is set in a way that we do not know, there is no
 * rule.
 */
#include "base/scope.h"
#include "inspect/child/code.h"
#include "inspect/child/decode_x86_64.h"

enum { RSP = 4, RBP = 5, LONGEST_FUNCTION = 1 << 16, TALLEST_FRAME = 1 << 28 };

/* Callee-saved registers, as instructions and as DWARF number them. */
static const struct {
    uint8_t encoded, dwarf;
} preserved[] = {{3, 3}, {RBP, ARCH_FP}, {12, 12}, {13, 13}, {14, 14}, {15, 15}};

/* Distances below the CFA; 0 where unknown or not saved. */
struct code_frame {
    int32_t sp, fp;
    int32_t saved[LENGTH(preserved)];
    bool reached, disputed;
};

struct path {
    size_t offset;
    struct code_frame frame;
};

static void move_sp(struct code_frame *frame, int32_t from, int64_t down)
{
    frame->sp =
        from && from + down >= 8 && from + down < TALLEST_FRAME ? (int32_t)(from + down) : 0;
}

static void push(struct code_frame *frame, int encoded)
{
    move_sp(frame, frame->sp, 8);
    for (size_t i = 0; i < LENGTH(preserved); i++)
        if (preserved[i].encoded == encoded && !frame->saved[i])
            frame->saved[i] = frame->sp;
}

static void pop(struct code_frame *frame, int encoded)
{
    for (size_t i = 0; i < LENGTH(preserved); i++)
        if (preserved[i].encoded == encoded && frame->saved[i] == frame->sp)
            frame->saved[i] = 0;
    if (encoded == RBP)
        frame->fp = 0;
    move_sp(frame, encoded == RSP ? 0 : frame->sp, -8);
}

/* The general register that an instruction may write, or -1. It errs on the side of naming one. */
static int written_register(const struct x86_instruction *in)
{
    unsigned op = in->opcode;
    bool is_arithmetic = op < 0x40,
         only_compares = (is_arithmetic && op >= 0x38) || op == 0x84 || op == 0x85 ||
                         (op >= 0x80 && op <= 0x83 && (in->reg & 7) == 7);
    if (op >= 0xb8 && op <= 0xbf)
        return (int)in->rm;
    if (!in->has_modrm || only_compares || in->is_vector)
        return -1;
    if ((is_arithmetic && (op & 2)) || op == 0x8b || op == 0x8d || op == 0x63 || op == 0x69 ||
        op == 0x6b || (op >= 0x140 && op < 0x150) || op == 0x1af || (op >= 0x1b6 && op <= 0x1bf) ||
        (op == 0x87 && in->reg == RSP))
        return (int)in->reg;
    bool only_reads = op == 0xff && (in->reg & 7) >= 2;
    return op < 0x100 && (op < 0xd8 || op > 0xdf) && in->is_direct && !only_reads ? (int)in->rm
                                                                                  : -1;
}

static void apply(struct code_frame *frame, const struct x86_instruction *in)
{
    unsigned op = in->opcode;
    int written = written_register(in), extension = (int)(in->reg & 7);
    bool is_move = in->is_wide && in->is_direct && (op == 0x89 || op == 0x8b);
    unsigned source = op == 0x89 ? in->reg : in->rm;
    bool is_offset = in->is_wide && op == 0x8d && !in->has_index;
    int32_t base = !is_move && !is_offset ? 0
                   : source == RSP        ? frame->sp
                   : source == RBP        ? frame->fp
                                          : 0;

    if (op >= 0x50 && op <= 0x5f) {
        (op < 0x58 ? push : pop)(frame, (int)in->rm);
    } else if (op == 0x68 || op == 0x6a || op == 0x9c || (op == 0xff && extension == 6)) {
        push(frame, -1);
    } else if (op == 0x9d || op == 0x8f) {
        pop(frame, written);
    } else if (op == 0xc9) { /* leave */
        frame->sp = frame->fp;
        pop(frame, RBP);
    } else if (written == RSP && in->is_wide && (op == 0x81 || op == 0x83) &&
               (extension == 0 || extension == 5)) {
        move_sp(frame, frame->sp, extension ? in->immediate : -in->immediate);
    } else if (written == RSP) {
        move_sp(frame, base, -in->displacement);
    } else if (written == RBP) {
        /* Only the usual form: a pointer to a local is soon overwritten in ways that we may miss.
         */
        frame->fp = is_move && source == RSP && base == frame->saved[1] ? base : 0;
    }
}

static bool agree(const struct code_frame *a, const struct code_frame *b)
{
    return (a->fp && a->fp == b->fp) || a->sp == b->sp;
}

typedef VEC(struct path) path_list;

/* A call may never return, so what follows one is taken only where no branch leads. */
static void walk(struct code_frame *frames, struct cursor code, struct path path,
                 path_list *branches, path_list *returns)
{
    while (path.offset < code.left) {
        struct code_frame *here = &frames[path.offset];
        if (here->reached) {
            here->disputed |= !agree(here, &path.frame);
            return;
        }
        struct cursor in = code;
        struct x86_instruction instruction;
        cursor_take(&in, path.offset);
        if (!x86_decode(&in, &instruction))
            return;
        for (; path.offset < code.left - in.left; path.offset++)
            frames[path.offset] = path.frame;
        apply(&path.frame, &instruction);

        unsigned op = instruction.opcode, extension = instruction.reg & 7;
        bool jumps = op == 0xe9 || op == 0xeb;
        if (jumps || (op >= 0x70 && op <= 0x7f) || (op >= 0xe0 && op <= 0xe3) ||
            (op >= 0x180 && op <= 0x18f))
            vec_add(branches, {path.offset + instruction.immediate, path.frame});
        bool calls = op == 0xe8 || (op == 0xff && extension == 2);
        if (calls)
            vec_add(returns, path);
        if (calls || jumps || op == 0xc2 || op == 0xc3 || op == 0xcc || op == 0xf4 || op == 0x10b ||
            (op == 0xff && extension == 4))
            return;
    }
}

static struct code_frame *follow(struct cursor code, bool is_stub)
{
    struct code_frame *frames = mem_zeroed(code.left, sizeof(*frames));
    struct cursor start = code;
    /* A stub has pushed its index by the time that it reaches the start of the table. */
    bool is_lazy_binder = is_stub && cursor_accept(&start, "\xff\x35");
    path_list branches = {0}, returns = {0};
    vec_add(&branches, {0, {.sp = is_lazy_binder ? 16 : 8, .reached = true}});
    for (size_t next_return = 0; branches.len || next_return < returns.len;) {
        struct path path = branches.len ? branches.at[--branches.len] : returns.at[next_return++];
        walk(frames, code, path, &branches, &returns);
        /* A lazy stub's first jump comes straight back. */
        while (is_stub && path.offset < code.left && frames[path.offset].reached)
            path.offset++;
        if (is_stub && path.offset == 6 && code.at[0] == 0xff)
            vec_add(&branches, path);
    }
    vec_free(&branches);
    vec_free(&returns);

    /* One dispute casts doubt on all that has no frame pointer to go by. */
    bool is_disputed = false;
    for (size_t i = 0; i < code.left; i++)
        is_disputed |= frames[i].disputed;
    for (size_t i = 1; is_disputed && i < code.left; i++)
        frames[i].sp = 0;
    return frames;
}

void code_follow(struct code_followed *cache, struct cursor code, bool is_stub, uint64_t offset,
                 struct rule_draft *draft)
{
    code.left = MIN(code.left, LONGEST_FUNCTION);
    if (offset >= code.left)
        return;
    if (cache->code.at != code.at || cache->code.left != code.left) {
        free(cache->frames);
        *cache = (struct code_followed){code, follow(code, is_stub)};
    }
    const struct code_frame *frame = &cache->frames[offset];
    /* The cases of a switch are out of our reach, but they share the frame of the jump to them. */
    for (size_t back = offset; !frame->reached && back > 0; back--)
        if (cache->frames[back - 1].fp)
            frame = &cache->frames[back - 1];
    if (!frame->reached || (!frame->sp && !frame->fp))
        return;
    rule_draft_begin(draft, RULE_STEPS, frame->fp ? ARCH_FP : ARCH_SP, frame->fp ?: frame->sp);
    rule_draft_save(draft, ARCH_RETURN, -8);
    for (size_t i = 0; i < LENGTH(preserved); i++)
        if (frame->saved[i])
            rule_draft_save(draft, preserved[i].dwarf, -frame->saved[i]);
}

/* Instructions differ in length here, so from an arbitrary byte there is no telling what follows.
 */
bool code_find_return(const struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    (void)binary, (void)address, (void)draft;
    return false;
}
