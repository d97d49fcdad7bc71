/* Which of one day's stacks and frames the server has been sent. Forgetting one costs only a row
 * that the server merges away. Empty when zeroed. */
#pragma once

#include "push/tables.h"

struct sent {
    uint64_t *hashes[STACKS + 1]; /* a cache for each of the two tables, or NULL */
    uint16_t day;
    bool cannot_check; /* the user may not read those tables */
};

/* Whether it must be sent for that day. If so, it counts as sent from now on. */
bool sent_is_new(struct sent *sent, enum table table, uint64_t hash, uint16_t day);
/* Asks the server for a few of them, chosen at random, and forgets all unless it has those: someone
 * may have dropped the day. All that counts as sent must have arrived by now. */
int sent_check(struct sent *sent, struct clickhouse *server, struct error *error);
void sent_forget(struct sent *sent);
