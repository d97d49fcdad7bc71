/*
 * Rules, lines and inlined functions from Go's own table. Unlike Go's CFI, it says where stacks
 * begin and which functions switch between them.
 */
#pragma once

#include "inspect/child/go_table.h"
#include "inspect/child/lines.h"
#include "inspect/child/rule_draft.h"

/* Returns the address where the rule ends, or 0 if the table does not describe this code. */
uint64_t go_rule(const struct go_table *table, uint64_t address, struct rule_draft *draft);
/* As lines_find. The strings are in the file. */
size_t go_places(const struct go_table *table, uint64_t address,
                 struct place places[STACK_MAX_INLINED]);
