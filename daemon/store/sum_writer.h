/* Stores one step of sums, with what its dictionary lacks for that. */
#pragma once

#include "query/sum_dictionary.h"
#include "store/writer.h"

struct sum_row {
    int64_t channel_id;
    uint64_t period, samples, weight;
    uint32_t node, task; /* the profile's */
    uint8_t cut;
};

typedef VEC(struct sum_row) sum_row_list;

/*
 * Within the caller's transaction. `step` has its level and time. A new dictionary is begun once
 * the level's latest has `most_nodes`, or is from before `oldest_ns`. The rows are used up.
 */
void sum_writer_add(struct writer *writer, struct profile *profile, struct sum_step step,
                    sum_row_list *rows, int64_t most_nodes, int64_t oldest_ns);
