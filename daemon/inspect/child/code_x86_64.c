#include "inspect/child/code.h"

#include <elf.h>

#define ENDBR64 "\xf3\x0f\x1e\xfa"

const unsigned code_ifunc_relocation = R_X86_64_IRELATIVE;

struct code_stub code_read_stub(struct cursor code, uint64_t address)
{
    struct code_stub stub = {0};
    size_t size = code.left;
    cursor_accept(&code, ENDBR64);
    if (cursor_accept(&code, "\x68")) { /* push $index */
        stub.index = cursor_u32(&code);
        stub.has_index = !code.failed;
        return stub;
    }
    if (cursor_accept(&code, "\x41\xbb")) /* mold's mov $index, %r11d */
        cursor_u32(&code);
    cursor_accept(&code, "\xf2");           /* bnd */
    if (cursor_accept(&code, "\xff\x25")) { /* jmp *slot(%rip) */
        int32_t distance = (int32_t)cursor_u32(&code);
        stub.length = size - code.left;
        stub.slot = code.failed ? 0 : address + stub.length + distance;
    }
    return stub;
}

bool code_sets_frame_pointer(struct cursor code)
{
    return cursor_accept(&code, "\x55\x48\x89\xe5"); /* push %rbp; mov %rsp, %rbp */
}

bool code_is_at_frame_edge(struct cursor code)
{
    cursor_take(&code, 1);
    if (code_sets_frame_pointer(code)) /* between the push and the mov */
        return true;
    cursor_take(&code, 1);
    cursor_accept(&code, ENDBR64);
    return code_sets_frame_pointer(code) || cursor_accept(&code, "\xc3"); /* ret */
}

size_t code_signal_return_length(struct cursor code)
{
    enum { RT_SIGRETURN = 15 };
    size_t size = code.left;
    bool moves = cursor_accept(&code, "\x48\xc7\xc0") || cursor_accept(&code, "\xb8");
    return moves && cursor_u32(&code) == RT_SIGRETURN && cursor_accept(&code, "\x0f\x05")
               ? size - code.left
               : 0;
}

void code_signal_rule(struct rule_draft *draft)
{
    /* The stack pointer is at a ucontext, which has the registers in this order. */
    enum { REGISTERS = 40 };
    static const uint8_t order[ARCH_REGISTERS] = {8, 9, 10, 11, 12, 13, 14, 15, 5,
                                                  4, 6, 3,  1,  0,  2,  7,  16};
    rule_draft_begin(draft, RULE_SIGNAL, ARCH_SP, 0);
    for (int i = 0; i < ARCH_REGISTERS; i++)
        rule_draft_save(draft, order[i], REGISTERS + 8 * i);
}
