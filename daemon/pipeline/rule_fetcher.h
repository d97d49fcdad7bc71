/*
 * The rule cache, and the fetching of what it lacks. Blocks are fetched in rounds: all that
 * waiting samples want is asked for at once, and they try again when all of it is back. A round
 * that takes long ends without its slow files, whose samples try again when those are back.
 */
#pragma once

#include "inspect/inspector.h"
#include "model/space.h"
#include "unwind/rule_cache.h"

struct cached_block {
    uint64_t serial, offset;
};

/* The caller sets the first two fields, and zeroes the rest. */
struct rule_fetcher {
    struct inspector *inspector;
    struct mailbox *mailbox; /* the collector's */

    struct rule_cache cache;
    struct map unsent;    /* (client, module serial) -> the fetch that is to be sent */
    struct map in_flight; /* the same keys, of fetches that were sent */
    VEC(struct cached_block) provisional;
    int64_t provisional_since;
    int64_t round_began;
    unsigned awaited, awaited_in_round;
    bool has_new_rules; /* a round has ended; the caller resets it */
    int64_t retry_at;   /* after the inspector could not be reached */
};

/* For `client`, see struct inspection. */
void rule_fetcher_request(struct rule_fetcher *fetcher, uint64_t client, struct code_address at);
/*
 * Requests the rules for all code that the stack points to, callers or not. A wrong guess wastes a
 * little time, and without guessing a round gains only one frame of each stack.
 */
void rule_fetcher_request_likely(struct rule_fetcher *fetcher, uint64_t client,
                                 const struct stack_copy *stack, const struct space *space,
                                 int64_t time);
/* Starts a round if blocks have been requested and none is under way. */
void rule_fetcher_fetch(struct rule_fetcher *fetcher);
/* Drops the rules that a debug file could improve, since one may have been installed. */
void rule_fetcher_drop_provisional(struct rule_fetcher *fetcher);
/* Empties it. No round may be under way. */
void rule_fetcher_clear(struct rule_fetcher *fetcher);
