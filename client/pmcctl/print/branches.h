/* The lines that join the rows of a Tree answer. Only a fork indents, so that deep stacks fit. */
#pragma once

#include "pmcctl/source/answer.h"

/* By row; empty when zeroed. */
typedef VEC(char *) branch_list;

#define AUTO_BRANCHES CLEANUP(branches_release) branch_list

void branches_draw(const struct answer *answer, branch_list *drawn);
/* A new string with the lines, the name and its marks, made to fit `width` if it can be. */
char *branches_label(const struct answer *answer, const branch_list *drawn, size_t row,
                     size_t width);
void branches_release(branch_list *drawn);
