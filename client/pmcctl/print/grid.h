/* Text in aligned columns, for people. */
#pragma once

#include <stdio.h>

#include "base/mem.h"
#include "base/scope.h"

struct grid_column {
    size_t width;
    bool to_right;
};

/* Empty when zeroed. */
struct grid {
    VEC(struct grid_column) columns;
    bool skips_headings; /* for going on with a table */
    size_t width;        /* if set, names in the last column are shortened to fit it */
    VEC(char *) cells;   /* row by row, the headings first */
};

#define AUTO_GRID CLEANUP(grid_release) struct grid

void grid_add_column(struct grid *grid, const char *heading, bool to_right);
/* Adds several, with a space between them. One that starts with '>' is aligned to the right. */
void grid_add_columns(struct grid *grid, const char *headings);
/* The text is made safe for a terminal. */
__attribute__((format(printf, 2, 3))) void grid_add(struct grid *grid, const char *format, ...);
/* Takes over clean text. */
void grid_take(struct grid *grid, char *text);
void grid_add_share(struct grid *grid, int64_t part, uint64_t whole);
void grid_print(const struct grid *grid, FILE *stream);
void grid_release(struct grid *grid);

/* Of the terminal or, if stdout is none, of $COLUMNS; else `otherwise`. */
size_t screen_width(size_t otherwise);
/* Prints one line to stdout, made safe for a terminal. */
__attribute__((format(printf, 1, 2))) void print_line(const char *format, ...);
