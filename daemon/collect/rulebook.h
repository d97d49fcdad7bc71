/*
 * The rule cache, and the fetching of what it lacks. Blocks are fetched in rounds: all that
 * waiting samples want is asked for at once, and they try again when all of it is back.
 */
#pragma once

#include "inspect/inspector.h"
#include "track/space.h"
#include "unwind/rule_cache.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct rulebook {
    struct inspector *inspector;
    struct mailbox *mailbox; /* the collector's */

    struct rule_cache cache;
    struct map wanted; /* (module serial, block) -> a reference to the module */
    unsigned awaited;
    bool has_news;         /* a round has ended; the caller resets it */
    int64_t resting_until; /* after the inspector could not be reached */
};

void rulebook_want(struct rulebook *book, struct code_address at);
/*
 * Wants the rules for all code that the stack points to, callers or not. A wrong guess wastes a
 * little time, and without guessing a round gains only one frame of each stack.
 */
void rulebook_want_likely(struct rulebook *book, const struct stack_copy *stack,
                          const struct space *space, int64_t time);
/* Starts a round if blocks are wanted and none is under way. */
void rulebook_fetch(struct rulebook *book);
/* Empties it. No round may be under way. */
void rulebook_clear(struct rulebook *book);
