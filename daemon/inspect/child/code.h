/* What can be read off machine code where tables are silent. One file per architecture. */
#pragma once

#include "base/cursor.h"
#include "base/mem.h"
#include "inspect/child/rule_draft.h"
#include "runtime/file.h"

extern const unsigned code_ifunc_relocation;

struct code_stub {
    uint64_t slot;  /* the GOT slot that it jumps through, or 0 */
    size_t length;  /* up to the end of that jump */
    bool has_index; /* or else it passes the lazy binder the index of its relocation */
    uint32_t index;
};

/* Decodes the PLT entry that `code` starts with, which lies at `address`. */
struct code_stub code_read_stub(struct cursor code, uint64_t address);

/* Whether `code` starts with the prologue that sets up a frame pointer. */
bool code_sets_frame_pointer(struct cursor code);
/* Whether the frame pointer is the caller's at the instruction two bytes into `code`. */
bool code_is_at_frame_edge(struct cursor code);
/* The length of the no-op that `code` starts with, or 0. */
size_t code_nop_length(struct cursor code);
/* The length of the signal trampoline that `code` starts with, or 0. */
size_t code_signal_return_length(struct cursor code);
void code_signal_rule(struct rule_draft *draft);

enum { CODE_LONGEST = 1 << 16 }; /* that is followed at once */

enum code_extent {
    CODE_FUNCTION,
    CODE_UNSIZED, /* a function, and perhaps others after it */
    CODE_STUB,    /* a PLT entry */
    CODE_STRETCH, /* any number of functions, whose starts are not known */
};

/* The code that was followed last. Empty when zeroed. */
struct code_followed {
    struct cursor code;
    uint32_t *step_of; /* for each byte, the index of its step + 1, or 0 */
    VEC(struct code_step) steps;
};

static inline void code_followed_free(struct code_followed *followed)
{
    free(followed->step_of);
    vec_free(&followed->steps);
}

/* Fills `draft` for an offset in the code, if its instructions tell for certain. */
void code_follow(struct code_followed *cache, struct cursor code, enum code_extent extent,
                 uint64_t offset, struct rule_draft *draft);

struct binary;
/* The same without knowing where the function starts. `draft` is spoilt if it returns false. */
bool code_find_return(const struct binary *binary, uint64_t address, struct rule_draft *draft);

/* A system call that starts a thread on a stack of its own, as offsets in the code. */
struct code_clone {
    size_t start, end;             /* both threads run this, and the stack does not change in it */
    size_t child_start, child_end; /* the new thread's first function */
};

/* Finds the first one in the code, which starts at an aligned address. */
bool code_find_clone(struct cursor code, struct code_clone *clone);

/* A call, jump or branch whose target is in the instruction. */
struct code_transfer {
    int64_t distance; /* from its end */
    bool is_call;
};

/* Steps to the end of the next one. */
bool code_next_transfer(struct cursor *code, struct code_transfer *transfer);
/* Likewise. `address` is that of `code`, and moves on with it. */
bool code_next_access(struct cursor *code, uint64_t *address, struct runtime_access *access);
