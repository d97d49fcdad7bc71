/* Works out the frame at each instruction of generated code, by following it from known places. */
#pragma once

#include "runtime/compiled.h"

/* The caller sets the first field, and zeroes the rest. */
struct follower {
    struct cursor code;

    uint8_t *seen; /* for each byte */
    VEC(struct followed) instructions;
};

#define FRAME_AT_ENTRY_RULE ((struct frame_rule){.distance = 8})

/*
 * Follows all paths from an offset where `rule` holds, but for what has been followed before. With
 * `usual`, a path ends where that holds: decoding the rest of a large method would take long.
 */
void follower_run(struct follower *follower, size_t offset, struct frame_rule rule,
                  const struct frame_rule *usual);
/* The same from each place where these bytes are. */
void follower_run_from_each(struct follower *follower, const void *bytes, size_t size,
                            struct frame_rule rule, const struct frame_rule *usual);
/* Likewise from all that is left between two offsets. */
void follower_run_rest(struct follower *follower, size_t start, size_t end, struct frame_rule rule);
/* Gives the code its rules, with `usual` for all that was not followed, and frees the follower. */
void follower_finish(struct follower *follower, struct frame_rule usual,
                     struct compiled_code *code);

struct instruction_flow {
    int32_t distance; /* of its target, from its end */
    bool has_target, goes_on, is_padding;
};

/*
 * Steps over an instruction, and makes `rule` that of the next. False if it is none. The inspector
 * implements it for each architecture.
 */
bool follower_decode(struct cursor *code, struct frame_rule *rule, struct instruction_flow *flow);
