/* Finding and listing recordings. */
#pragma once

#include "base/intern.h"
#include "query/query.h"

struct stored_recording {
    Pmcd__Recording message; /* points into the rest */
    int64_t updated_ns;      /* of its latest commit */
    struct intern texts;
    VEC(char *) events, notices;
};

/* `reference` is an id or a name; "" means the caller's latest. Release `found` in any case. */
int recordings_find(sqlite3 *db, const char *reference, const struct query_caller *caller,
                    struct stored_recording *found, struct error *error);
/* The same for a filter, whose labels it must have. */
int recordings_choose(const struct query *query, const Pmcd__Filter *filter,
                      struct stored_recording *found);
void stored_recording_release(struct stored_recording *recording);
/* Those that have the labels of the filter, which may be NULL. */
int recordings_list(const struct query *query, const Pmcd__Filter *filter);
