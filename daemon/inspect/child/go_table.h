/*
 * Go's own table of functions (from Go 1.18), which even a stripped program keeps. Linkers differ
 * in where they put it and in whether it has a section, so it is found as the runtime finds it:
 * through the `moduledata` structure.
 */
#pragma once

#include "inspect/child/elf_file.h"

/* Not Go when zeroed. The cursors point into the file. */
struct go_table {
    struct cursor names, units, files, pc_values, functions;
    struct cursor function_data; /* holds the trees of inlined calls; empty if it was not found */
    uint64_t text_start;
    uint32_t count;
    uint8_t quantum;
    bool is_from_1_20;
};

struct go_function {
    uint64_t start, end;
    const char *name;
    uint32_t sp_table, file_table, line_table, inline_table; /* in pc_values; 0 if it has none */
    uint32_t unit;                                           /* its first entry in `units` */
    uint32_t inline_tree;                                    /* in function_data */
    uint32_t start_line;                                     /* 0 before Go 1.20 */
    uint8_t flags;
};

struct go_inlined_call {
    const char *name;
    uint32_t start_line; /* 0 before Go 1.20 */
    uint64_t site;       /* an address whose line and caller are those of the call */
};

void go_table_find(struct go_table *table, const struct elf_file *file);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);

/*
 * What one of a function's tables says of an address, or -1. `end`, which may be NULL, gets the
 * address up to which that holds.
 */
int32_t go_value_at(const struct go_table *table, const struct go_function *function,
                    uint32_t which, uint64_t address, uint64_t *end);
/* The source file with this number in the function's unit, or NULL. */
const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         int32_t number);
/* `index` is a value of the function's inline_table. False if the entry makes no sense. */
bool go_inlined_call(const struct go_table *table, const struct go_function *function,
                     int32_t index, struct go_inlined_call *call);
