/* The kernel's names, from /proc/kallsyms. */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"
#include "inspect/protocol.h"

struct kernel_symbol {
    uint64_t address;
    uint32_t name, owner; /* offsets into `strings`; name 0 ends the symbol before */
};

/* Empty when zeroed. */
struct kallsyms {
    VEC(struct kernel_symbol) symbols;
    struct buffer strings;
    uint64_t serial; /* the newest module that it was read for; 0 until it is read */
};

/* Answers INSPECT_NAMES, reading `fd` if the module is newer than the table. */
int kallsyms_answer(struct kallsyms *table, const struct inspect_request *request, int fd,
                    const uint64_t *addresses, struct buffer *reply);
