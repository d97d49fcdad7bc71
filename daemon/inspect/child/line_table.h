/*
 * One unit's table of source lines. libdw merges a table's sequences, after which the rows of
 * discarded code cannot be told from those of the real code at the same addresses.
 */
#pragma once

#include "base/cursor.h"
#include "base/mem.h"

struct line_row {
    uint64_t address;
    uint32_t file, line;
};

/* The rows of one stretch of code, in order of address. */
struct line_sequence {
    uint64_t start, end;
    uint64_t reach; /* the furthest end of this sequence and all before it */
    struct line_row *at;
    size_t len;
    uint32_t first_line; /* where its function opens, even if that row covers no code */
};

struct line_file {
    const char *name;
    uint64_t directory;
    char *path; /* once asked for */
};

/* Empty when zeroed. */
struct line_table {
    VEC(const char *) directories;
    VEC(struct line_file) files;
    VEC(struct line_sequence) sequences; /* by start; they overlap where a linker folded code */
    uint64_t discarded_end;              /* how far discarded code would reach from address 0 */
};

struct line_sections {
    struct cursor lines, strings, line_strings;
};

/* Keeps what it can of a damaged table. The sections and `directory` must outlive it. */
void line_table_read(struct line_table *table, const struct line_sections *sections,
                     uint64_t offset, const char *directory);
/* The row that holds for an address within the sequence. */
const struct line_row *line_sequence_row(const struct line_sequence *sequence, uint64_t address);
/* It belongs to the table. NULL if there is no such file. */
const char *line_table_path(struct line_table *table, uint64_t file);
void line_table_free(struct line_table *table);
