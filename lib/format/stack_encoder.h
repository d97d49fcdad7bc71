/*
 * Turns stacks into rows of the table `stack`. Their callers form a prefix tree in memory. A new
 * stack's row borrows the part that is in the tree already from the stack that put it there, and
 * lists only the rest.
 *
 * For each stack, zero a path, step through its callers from the outermost, and end it at its leaf.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/stack.h"
#include "db/db.h"

enum { STACK_NODE_BITS = 20, STACK_CUT_BITS = 4 };
_Static_assert(CUT_KINDS <= 1 << STACK_CUT_BITS, "a cut must fit its place in a stack's key");

/* Stacks are numbered from 1. Empty when zeroed. */
struct stack_encoder {
    uint32_t count;
    struct map nodes, stacks;    /* (code and parent, offset) -> number */
    VEC(uint32_t) introduced_by; /* for each node, the first stack through it */
};

/*
 * Any two numbers that tell a frame from others. `code` shares a word with a node's number, so it
 * has 40 bits; unless it is always 0, the tree must have fewer than 2^STACK_NODE_BITS nodes.
 */
struct frame_key {
    uint64_t code, offset;
};

struct stack_path {
    uint32_t node, last_known_node;
    uint32_t shared; /* how many of its callers were in the tree */
    uint32_t base;   /* once it has ended: the stack that has those, or 0 */
    bool is_new;     /* likewise: it needs a row */
};

static inline void stack_encoder_step(struct stack_encoder *encoder, struct stack_path *path,
                                      struct frame_key caller)
{
    uint64_t key = (caller.code << STACK_NODE_BITS) + path->node;
    if ((path->node = map_get(&encoder->nodes, key, caller.offset))) {
        path->last_known_node = path->node;
        path->shared++;
        return;
    }
    vec_add(&encoder->introduced_by, encoder->count + 1);
    map_put(&encoder->nodes, key, caller.offset, path->node = encoder->introduced_by.len);
}

/* Returns the stack's number. */
uint32_t stack_encoder_end(struct stack_encoder *encoder, struct stack_path *path,
                           struct frame_key leaf, enum cut cut);
void stack_encoder_release(struct stack_encoder *encoder);

/* Adds to the list of callers that begins at `start` in `text`: those beyond the shared ones. */
void stack_add_caller(struct buffer *text, size_t start, int64_t frame_id);

struct stack_row {
    int64_t id, leaf_id, base_id; /* the last may be 0 */
    enum cut cut;
    uint32_t shared;
    const char *callers;
};

#define STACK_ROW_VALUES(row)                                                         \
    DB_VALUES(db_integer((row).id), db_integer((row).leaf_id), db_integer((row).cut), \
              db_optional((row).base_id, 0), db_integer((row).shared),                \
              db_text(*(row).callers ? (row).callers : NULL))
