#include "base/id_list.h"

int id_compare(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void id_list_sort(id_list *list)
{
    vec_sort(list, id_compare);
    size_t kept = 0;
    vec_each(id, list)
        if (!kept || list->at[kept - 1] != *id)
            list->at[kept++] = *id;
    list->len = kept;
}
