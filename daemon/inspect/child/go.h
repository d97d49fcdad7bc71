/*
 * Go's own table of functions (from Go 1.18), which even a stripped program keeps. Unlike Go's
 * CFI, it says where stacks begin and which functions switch between them.
 */
#pragma once

#include "inspect/child/elf_file.h"
#include "inspect/child/rule_draft.h"

/* Not Go when zeroed. */
struct go_table {
    struct cursor names, pc_values, functions;
    uint64_t text_start;
    uint32_t count;
    uint8_t quantum;
    bool has_start_lines;
};

struct go_function {
    uint64_t start, end;
    const char *name;
    uint32_t sp_table;
    uint8_t flags;
};

void go_table_find(struct go_table *table, const struct elf_file *file);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
/* Returns the address where the rule ends. */
uint64_t go_rule(const struct go_table *table, const struct go_function *function, uint64_t address,
                 struct rule_draft *draft);
