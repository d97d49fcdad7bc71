#include "inspect/child/code.h"

#include <elf.h>

static const uint32_t bti_c = 0xd503245f, svc_0 = 0xd4000001;

const unsigned code_ifunc_relocation = R_AARCH64_IRELATIVE;

/* Of an adrp at that address. */
static uint64_t page_of(uint32_t instruction, uint64_t address)
{
    uint64_t pages = (instruction >> 5 & 0x7ffff) << 2 | (instruction >> 29 & 3);
    pages -= (pages & 1 << 20) << 1;
    return (address & ~UINT64_C(0xfff)) + (pages << 12);
}

/* Of an ldr of 64 bits. */
static uint64_t offset_of(uint32_t instruction)
{
    return (uint64_t)(instruction >> 10 & 0xfff) * 8;
}

struct code_stub code_read_stub(struct cursor code, uint64_t address)
{
    uint32_t page = cursor_u32(&code);
    if (page == bti_c) {
        page = cursor_u32(&code);
        address += 4;
    }
    uint32_t load = cursor_u32(&code);
    /* adrp x16, page; ldr x17, [x16, offset] */
    if (code.failed || (page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return (struct code_stub){0};
    return (struct code_stub){.slot = page_of(page, address) + offset_of(load), .length = 16};
}

bool code_is_at_frame_edge(struct cursor code)
{
    cursor_take(&code, 2);
    return code_sets_frame_pointer(code) || cursor_u32(&code) == 0xd65f03c0; /* ret */
}

static uint32_t word_at(struct cursor code, size_t offset)
{
    cursor_take(&code, offset);
    return cursor_u32(&code);
}

static bool loads_clone_number(struct cursor code, size_t call)
{
    enum { LONGEST_SETUP = 32, CLONE = 220, CLONE3 = 435 };
    for (size_t at = call - MIN(call, LONGEST_SETUP); at < call; at += 4) {
        uint32_t word = word_at(code, at), number = word >> 5 & 0xffff;
        if ((word & 0x7fe0001f) == 0x52800008 && (number == CLONE || number == CLONE3)) /* mov x8 */
            return true;
    }
    return false;
}

/* The new thread goes straight to call a function, and exits. */
static size_t end_of_child(struct cursor code, size_t child)
{
    enum { LONGEST_CHILD = 40 };
    bool has_called = false;
    for (size_t at = child; at < child + LONGEST_CHILD; at += 4) {
        uint32_t word = word_at(code, at);
        if (word == svc_0)
            return has_called ? at + 4 : 0;
        if ((word & 0xfffffc1f) == 0xd63f0000) /* blr */
            has_called = true;
        else if ((word & 0x1c000000) == 0x14000000 && word >> 12 != 0xd5032) /* no hint: a branch */
            break;
    }
    return 0;
}

bool code_find_clone(struct cursor code, struct code_clone *clone)
{
    for (size_t call = 0; call + 4 <= code.left; call += 4) {
        if (word_at(code, call) != svc_0 || !loads_clone_number(code, call))
            continue;
        bool compares = word_at(code, call + 4) == 0xf100001f; /* cmp x0, 0 */
        size_t branch = call + (compares ? 8 : 4);
        uint32_t word = word_at(code, branch);
        if ((word & 0xff80001f) !=
            (compares ? 0x54000000 : 0xb4000000)) /* b.eq or cbz x0, forward */
            continue;
        size_t child = branch + (size_t)(word >> 5 & 0x3ffff) * 4;
        *clone = (struct code_clone){call + 4, branch + 4, child, end_of_child(code, child)};
        if (clone->child_end)
            return true;
    }
    return false;
}

/* The conditional branches are left out: they do not reach far enough to leave a large function. */
bool code_next_transfer(struct cursor *code, struct code_transfer *transfer)
{
    while (code->left) {
        uint32_t instruction = cursor_u32(code);
        if ((instruction & 0x7c000000) == 0x14000000) { /* b or bl */
            *transfer =
                (struct code_transfer){((int32_t)(instruction << 6) >> 4) - 4, instruction >> 31};
            return true;
        }
    }
    return false;
}

bool code_next_access(struct cursor *code, uint64_t *address, struct runtime_access *access)
{
    for (uint64_t pages[32] = {0}; code->left;) {
        uint32_t instruction = cursor_u32(code), base = instruction >> 5 & 31;
        uint64_t page = pages[base], number = instruction >> 10 & 0xfff;
        if ((instruction & 0x9f000000) == 0x90000000)
            pages[instruction & 31] = page_of(instruction, *address);
        *address += 4;
        if ((instruction & 0xffc00000) == 0xf9400000 && base != 31) /* ldr */
            *access = (struct runtime_access){page ? ACCESS_VARIABLE : ACCESS_WORD,
                                              page + offset_of(instruction)};
        else if ((instruction & 0xffc00000) == 0x91000000 && page) /* add */
            *access = (struct runtime_access){ACCESS_VARIABLE, page + number};
        else if ((instruction & 0xffc00000) == 0x39400000) /* ldrb */
            *access = (struct runtime_access){ACCESS_BYTE, number};
        else if ((instruction & 0x7f800000) == 0x53000000 &&
                 (number & 63) == number >> 6) /* ubfx */
            *access = (struct runtime_access){ACCESS_BIT, number & 63};
        else
            continue;
        return true;
    }
    return false;
}
