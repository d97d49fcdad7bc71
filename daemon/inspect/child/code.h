/* What can be read off machine code where tables are silent. One file per architecture. */
#pragma once

#include "base/cursor.h"
#include "base/mem.h"
#include "inspect/child/rule_draft.h"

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
/* The length of the signal trampoline that `code` starts with, or 0. */
size_t code_signal_return_length(struct cursor code);
void code_signal_rule(struct rule_draft *draft);

/* The function that was followed last. Empty when zeroed. */
struct code_followed {
    struct cursor code;
    struct code_frame *frames;
};

static inline void code_followed_free(struct code_followed *followed)
{
    free(followed->frames);
}

/* Fills `draft` for an offset in a function or PLT entry, if its instructions tell for certain. */
void code_follow(struct code_followed *cache, struct cursor code, bool is_stub, uint64_t offset,
                 struct rule_draft *draft);

struct binary;
/* The same without knowing where the function starts. `draft` is spoilt if it returns false. */
bool code_find_return(const struct binary *binary, uint64_t address, struct rule_draft *draft);
