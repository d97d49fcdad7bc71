/* What a runtime has read about one piece of machine code that it has made. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/mem.h"

enum { COMPILED_MAX_ROWS = 1 << 15, COMPILED_MAX_SCOPES = 1 << 14, COMPILED_LARGEST = 1 << 26 };
enum { FRAME_DISTANCE_UNKNOWN = -1 };

/*
 * How to get to the caller from one instruction. A frame ends just above its return address, and
 * the caller's frame pointer is saved just below that. Registers are numbered as in model/arch.h,
 * plus 1, so that 0 is none.
 */
struct frame_rule {
    int32_t distance;    /* from the stack pointer up to that end */
    uint8_t has_fp;      /* the frame pointer points at the saved one */
    uint8_t saves_fp;    /* also without that */
    uint8_t pc_register; /* has the return address, which has been taken off the stack */
    uint8_t sp_register; /* has the caller's stack pointer, since the return address has moved */
    /* For a stack pointer that has been aligned: where it was before, and its distance then. */
    uint16_t base_register, base_distance;
};

/* Each of these holds from its offset in the code up to that of the next. */
struct compiled_rule {
    uint32_t offset;
    struct frame_rule rule;
};
struct compiled_row {
    uint32_t offset;
    uint32_t scope; /* its index + 1, or 0. In code without scopes, a number of the runtime's own */
};

/* A place in a function. The first three fields are those of an app_frame. */
struct compiled_scope {
    uint64_t code, fingerprint;
    uint32_t position;
    uint32_t caller; /* the index + 1 of an earlier scope that this is inlined into, or 0 */
};

struct compiled_header {
    uint64_t start, end;
    uint64_t identity; /* differs for any other code that comes to lie there */
    uint64_t owner;    /* what a frame that runs it must have, if the runtime can tell */
    uint64_t kind;     /* the runtime's own, as are the details */
    uint64_t details[4];
};

/* Empty when zeroed. If it has scopes, the first is its own function, at no place. */
struct compiled_code {
    struct compiled_header header;
    struct buffer name; /* of a stub; untrusted bytes */
    VEC(struct compiled_rule) rules;
    VEC(struct compiled_row) rows;
    VEC(struct compiled_scope) scopes;
};

/* Offsets must not go back. Once a table is full, the rest of the code is at no known place. */
void compiled_add_rule(struct compiled_code *code, uint32_t offset, struct frame_rule rule);
void compiled_add_row(struct compiled_code *code, uint32_t offset, uint32_t scope);
struct map;
/* Returns its index + 1, or 0 if there is no room. `known` spares adding one twice. */
uint32_t compiled_add_scope(struct compiled_code *code, struct map *known,
                            struct compiled_scope scope);

struct frame_rule compiled_rule_at(const struct compiled_code *code, uint64_t address);
/* The index + 1 of the innermost, or 0. */
uint32_t compiled_scope_at(const struct compiled_code *code, uint64_t address);

void compiled_write(const struct compiled_code *code, struct buffer *reply);
/* Fails the cursor unless all is sound. `code` must be empty, and be released either way. */
void compiled_read(struct cursor *reply, struct compiled_code *code);
size_t compiled_bytes(const struct compiled_code *code);
void compiled_release(struct compiled_code *code);
