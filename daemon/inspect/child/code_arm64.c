#include "inspect/child/code.h"

#include <elf.h>

static const uint32_t bti_c = 0xd503245f;

const unsigned code_ifunc_relocation = R_AARCH64_IRELATIVE;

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
    uint64_t pages = (page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3);
    pages -= (pages & 1 << 20) << 1;
    uint64_t slot =
        (address & ~UINT64_C(0xfff)) + (pages << 12) + (uint64_t)(load >> 10 & 0xfff) * 8;
    return (struct code_stub){.slot = slot, .length = 16};
}

bool code_is_at_frame_edge(struct cursor code)
{
    cursor_take(&code, 2);
    return code_sets_frame_pointer(code) || cursor_u32(&code) == 0xd65f03c0; /* ret */
}
