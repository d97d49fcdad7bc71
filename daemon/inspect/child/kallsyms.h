/* The kernel's names, from /proc/kallsyms. */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"

struct kernel_symbol {
    uint64_t address;
    uint32_t name, owner; /* offsets into `strings`; name 0 ends the symbol before */
};

/* Empty when zeroed. */
struct kallsyms {
    VEC(struct kernel_symbol) symbols;
    struct buffer strings;
    bool loaded;
};

/* Answers INSPECT_NAMES, reading `fd` if need be. */
int kallsyms_answer(struct kallsyms *table, int fd, const uint64_t *addresses, size_t count,
                    struct buffer *reply);
