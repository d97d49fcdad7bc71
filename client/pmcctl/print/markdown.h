/* GitHub's Markdown. Whatever comes from a profiled program goes into a code span, and stays text.
 */
#pragma once

#include "pmcctl/print/grid.h"

/* For clean text. In a table, a | needs a backslash even within a span. */
void markdown_print_code(FILE *stream, const char *text, bool is_in_table);
/* The columns that are aligned to the left hold names. */
void markdown_print_grid(FILE *stream, const struct grid *grid);
