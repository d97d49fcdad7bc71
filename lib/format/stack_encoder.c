#include "format/stack_encoder.h"

#include <inttypes.h>

uint32_t stack_encoder_end(struct stack_encoder *encoder, struct stack_path *path,
                           struct frame_key leaf, enum cut cut)
{
    /* A leaf gets no node: leaves vary the most, and nothing is ever below one. */
    uint64_t key = ((leaf.code << STACK_NODE_BITS) + path->node) << STACK_CUT_BITS | cut;
    uint32_t number = map_get(&encoder->stacks, key, leaf.offset);
    if (number)
        return number;
    path->is_new = true;
    path->base = path->last_known_node ? encoder->introduced_by.at[path->last_known_node - 1] : 0;
    map_put(&encoder->stacks, key, leaf.offset, ++encoder->count);
    return encoder->count;
}

void stack_encoder_release(struct stack_encoder *encoder)
{
    map_free(&encoder->nodes);
    map_free(&encoder->stacks);
    vec_free(&encoder->introduced_by);
}

void stack_add_caller(struct buffer *text, size_t start, int64_t frame_id)
{
    buffer_printf(text, text->len > start ? ",%" PRId64 : "%" PRId64, frame_id);
}
