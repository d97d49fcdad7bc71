/*
 * The rule cache, and the fetching of what it lacks. Blocks are fetched in rounds: all that
 * waiting samples want is asked for at once, and they try again when all of it is back. A round
 * that takes long ends without its slow files, whose samples try again when those are back.
 */
#pragma once

#include "inspect/inspector.h"
#include "track/space.h"
#include "unwind/rule_cache.h"

struct cached_block {
    uint64_t serial, offset;
};

/* The caller sets the first two fields, and zeroes the rest. */
struct rulebook {
    struct inspector *inspector;
    struct mailbox *mailbox; /* the collector's */

    struct rule_cache cache;
    struct map wanted;    /* (client, module serial) -> the fetch that is to be sent */
    struct map under_way; /* the same keys, of fetches that were sent */
    VEC(struct cached_block) provisional;
    int64_t provisional_since;
    int64_t round_began;
    unsigned awaited, awaited_in_round;
    bool has_news;         /* a round has ended; the caller resets it */
    int64_t resting_until; /* after the inspector could not be reached */
};

/* For `client`, see struct inquiry. */
void rulebook_request(struct rulebook *book, uint64_t client, struct code_address at);
/*
 * Requests the rules for all code that the stack points to, callers or not. A wrong guess wastes a
 * little time, and without guessing a round gains only one frame of each stack.
 */
void rulebook_request_likely(struct rulebook *book, uint64_t client, const struct stack_copy *stack,
                             const struct space *space, int64_t time);
/* Starts a round if blocks are wanted and none is under way. */
void rulebook_fetch(struct rulebook *book);
/* Drops the rules that a debug file could improve, since one may have been installed. */
void rulebook_drop_provisional(struct rulebook *book);
/* Empties it. No round may be under way. */
void rulebook_clear(struct rulebook *book);
