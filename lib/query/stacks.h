/* Reads stacks, with their frames and names, into a profile as its samples meet them. */
#pragma once

#include "query/profile.h"

struct stack_reader;

int stack_reader_new(struct profile *profile, struct stack_reader **reader);
/* Sets the entry's cut and, with PROFILE_STACKS, its node. */
int stack_reader_find(struct stack_reader *reader, int64_t stack_id, struct entry *entry);
/* Before and after the stacks are read; see stack_cache.h. */
int stack_reader_use_cache(struct stack_reader *reader);
int stack_reader_share(const struct stack_reader *reader);
void stack_reader_free(struct stack_reader *reader);
DEFINE_CLEANUP(struct stack_reader *, stack_reader_free)
