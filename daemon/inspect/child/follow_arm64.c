/* Tells from a function's first instructions where its caller is to be found. */
#include "inspect/child/code.h"

enum { LONGEST_PROLOGUE = 64 };

void code_follow(struct code_followed *cache, struct cursor code, enum code_extent extent,
                 uint64_t offset, struct rule_draft *draft)
{
    (void)cache;
    if (extent == CODE_STRETCH)
        return;
    bool is_stub = extent == CODE_STUB;
    /* The start of a PLT saves two registers before it goes on to the lazy binder. */
    bool is_plain_stub = is_stub && code_read_stub(code, 0).length;
    if (offset < 4 || is_plain_stub) {
        rule_draft_begin(draft, RULE_STEPS, ARCH_SP, 0);
        return;
    }
    for (uint64_t at = 4; !is_stub && at < LONGEST_PROLOGUE && at + 4 <= offset; at += 4) {
        if (code_sets_frame_pointer(code))
            draft->kind = RULE_FRAME_POINTER;
        cursor_take(&code, 4);
    }
}

bool code_sets_frame_pointer(struct cursor code)
{
    /* stp x29, x30, [sp, -size]!; mov x29, sp */
    uint32_t store = cursor_u32(&code);
    return (store & 0xffc07fff) == 0xa9807bfd && cursor_u32(&code) == 0x910003fd;
}

size_t code_nop_length(struct cursor code)
{
    return cursor_u32(&code) == 0xd503201f ? 4 : 0;
}

size_t code_signal_return_length(struct cursor code)
{
    /* mov x8, __NR_rt_sigreturn; svc 0 */
    return cursor_u64(&code) == UINT64_C(0xd4000001d2801168) ? 8 : 0;
}

void code_signal_rule(struct rule_draft *draft)
{
    /* After a siginfo comes a ucontext, which has x0-x30, sp and pc from this offset on. */
    enum { REGISTERS = 128 + 176 + 8 };
    rule_draft_begin(draft, RULE_SIGNAL, ARCH_SP, 0);
    draft->return_register = ARCH_PC;
    for (int number = 0; number < ARCH_REGISTERS; number++)
        rule_draft_save(draft, number, REGISTERS + 8 * number);
}
