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
