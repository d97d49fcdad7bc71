/* Sets of pids, tids or CPUs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/mem.h"

typedef VEC(uint32_t) id_list;

int id_compare(const void *a, const void *b);
/* Also removes repeats. */
void id_list_sort(id_list *list);

/* The list must be sorted. */
static inline bool id_list_has(const id_list *list, uint32_t id)
{
    return list->len && bsearch(&id, list->at, list->len, sizeof(id), id_compare);
}

static inline void id_list_free(id_list *list)
{
    vec_free(list);
}
