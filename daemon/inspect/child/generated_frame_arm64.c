/* The runtimes that compile are not read on arm64, so none of their code is followed. */
#include "runtime/follower.h"

bool follower_decode(struct cursor *code, struct frame_rule *rule, struct instruction_flow *flow)
{
    (void)code, (void)rule, (void)flow;
    return false;
}
