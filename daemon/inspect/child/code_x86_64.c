#include "inspect/child/code.h"

#include <elf.h>

#include "inspect/child/decode_x86_64.h"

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

size_t code_nop_length(struct cursor code)
{
    struct x86_instruction instruction;
    return x86_decode(&code, &instruction) && instruction.is_nop ? instruction.length : 0;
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

static bool loads_clone_number(struct cursor code, size_t call)
{
    enum { LONGEST_SETUP = 40 };
    size_t size = MIN(call, LONGEST_SETUP);
    const uint8_t *setup = code.at + call - size;
    return memmem(setup, size, "\xb8\x38\0\0\0", 5) || memmem(setup, size, "\xb0\x38", 2) ||
           memmem(setup, size, "\xb8\xb3\x01\0\0", 5);
}

/* Steps over the branches on the result, and returns where those lead a result of 0. */
static size_t skip_branches(struct cursor code, struct cursor *in)
{
    size_t child = 0;
    struct x86_instruction instruction;
    for (struct cursor next = *in; x86_decode(&next, &instruction); *in = next) {
        if (instruction.condition == X86_IF_OTHER)
            break;
        if (instruction.condition == X86_IF_ZERO && !child)
            child = code.left - next.left + instruction.distance;
    }
    return child ?: code.left - in->left;
}

/* The new thread marks its frame as the outermost, calls a function, and exits. */
static size_t end_of_child(struct cursor code, size_t child)
{
    struct cursor in = code;
    cursor_take(&in, child);
    if (!cursor_accept(&in, "\x31\xed")) /* xor %ebp, %ebp */
        return 0;
    bool has_called = false;
    for (struct x86_instruction instruction; x86_decode(&in, &instruction);) {
        if (instruction.is_syscall)
            return has_called ? code.left - in.left + 1 : 0;
        has_called |= instruction.flow == X86_CALLS && instruction.is_indirect;
        if (instruction.flow != X86_GOES_ON && instruction.flow != X86_CALLS)
            break;
    }
    return 0;
}

bool code_find_clone(struct cursor code, struct code_clone *clone)
{
    size_t from = 0;
    for (const uint8_t *call;
         from < code.left && (call = memmem(code.at + from, code.left - from, "\x0f\x05", 2));
         from++) {
        from = call - code.at;
        struct cursor in = cursor_over(call + 2, code.left - from - 2);
        cursor_accept(&in, "\x48");
        if (!cursor_accept(&in, "\x85\xc0") ||
            !loads_clone_number(code, from)) /* test the result */
            continue;
        size_t child = skip_branches(code, &in), child_end = end_of_child(code, child);
        cursor_accept(&in, "\xc3");
        *clone = (struct code_clone){from, code.left - in.left, child, child_end};
        if (child_end)
            return true;
    }
    return false;
}

bool code_next_transfer(struct cursor *code, struct code_transfer *transfer)
{
    for (struct x86_instruction next; code->left && x86_decode(code, &next);) {
        bool is_call = next.flow == X86_CALLS && !next.is_indirect;
        if (is_call || next.flow == X86_BRANCHES || next.flow == X86_JUMPS) {
            *transfer = (struct code_transfer){next.distance, is_call};
            return true;
        }
    }
    return false;
}

bool code_next_access(struct cursor *code, uint64_t *address, struct runtime_access *access)
{
    for (struct x86_instruction next; code->left;) {
        struct cursor bytes = *code;
        if (!x86_decode(code, &next))
            break;
        *address += next.length;
        uint8_t first = cursor_u8(&bytes), second = cursor_u8(&bytes), third = cursor_u8(&bytes);
        if ((first & 0xfb) == 0x48 && (second == 0x8b || second == 0x8d) && (third & 0xc7) == 0x05)
            *access = /* mov or lea, from rip */
                (struct runtime_access){ACCESS_VARIABLE, *address + (int32_t)cursor_u32(&bytes)};
        else if (next.action == X86_LOAD && next.base != X86_RSP)
            *access = (struct runtime_access){ACCESS_WORD, next.offset};
        else if (first == 0x0f && second == 0xb6 && next.length == 4) /* movzbl */
            *access = (struct runtime_access){ACCESS_BYTE, cursor_u8(&bytes)};
        else if (first == 0xc0 && (second & 0xf8) == 0xe8) /* shr */
            *access = (struct runtime_access){ACCESS_BIT, third};
        else
            continue;
        return true;
    }
    return false;
}
