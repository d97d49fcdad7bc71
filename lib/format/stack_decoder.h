/*
 * Reads what stack_encoder.h writes, each row once. The caller folds the frames into a tree of its
 * own, whose nodes are numbers and whose root is 0. So that stock sqlite3 can read stacks too, the
 * view `stacks` in views.sql does the same in SQL.
 */
#pragma once

#include "base/stack.h"
#include "format/segment_reader.h"

enum stack_detail { STACK_ONLY_CUT, STACK_ONLY_LEAF, STACK_WHOLE };

/* The caller sets all fields. */
struct stack_decoder {
    struct segment_reader *segments;
    enum stack_detail detail;
    /* Moves `node` from a caller to the frame that it called. */
    int (*descend)(void *context, int64_t frame_id, uint32_t *node);
    void *context;
};

int stack_decoder_begin(const struct stack_decoder *decoder);
/* Gives the node of the stack's leaf. */
int stack_decoder_read(const struct stack_decoder *decoder, int64_t id, uint32_t *node,
                       uint8_t *cut);
