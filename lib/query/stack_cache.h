/*
 * The stacks of running recordings, as a tree of functions, in memory that forked processes share.
 * Half of a dashboard's request is decoding stacks, and the next request needs the same ones. A
 * tree holds only ids, and serves until one of its frames has been named anew.
 */
#pragma once

#include "format/segment_reader.h"
#include "query/profile.h"

/* It lasts as long as the process. Returns NULL, with errno, if there is no room for it. */
struct stack_cache *stack_cache_new(uint64_t bytes);

/* What tells one function from another, in a row of `frame`. */
struct function_ids {
    int64_t module_id, function_id;
    uint64_t address;
    bool is_inlined;
};

/* Returns the index of a location in the profile, or a failure. */
typedef int function_finder(void *context, const struct function_ids *ids);

/* One profile's use of the cache. */
struct known_stacks;

/* Leaves `known` NULL if the cache is not for such a profile. */
int known_stacks_new(struct profile *profile, const struct segment_reader *segments,
                     function_finder *find, void *context, struct known_stacks **known);
/* Returns 1 with the entry's node and cut set, 0 if the stack must be decoded, or a failure. */
int known_stacks_find(struct known_stacks *known, int64_t stack_id, struct entry *entry);
/* For a stack that was decoded, and for each location that this added to the profile. */
void known_stacks_add(struct known_stacks *known, int64_t stack_id, const struct entry *entry);
void known_stacks_add_function(struct known_stacks *known, uint32_t location,
                               const struct function_ids *ids);
/* Puts the profile's tree in the cache, unless one as good is there. */
int known_stacks_share(const struct known_stacks *known);
void known_stacks_free(struct known_stacks *known);
