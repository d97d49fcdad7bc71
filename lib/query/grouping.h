/* What the rows of a table stand for: one key, such as the function, or several at once. */
#pragma once

#include <stdbool.h>

#include "base/units.h"
#include "wire/wire.h"

enum { GROUPING_MOST_KEYS = 5 };

struct grouping {
    Pmcd__Report__By keys[GROUPING_MOST_KEYS];
    size_t count;
    char field[64]; /* the NAME of a key field:NAME, as it was parsed */
    bool only_self; /* with several keys, callers need no totals */
};

/* From words with commas between them, ours or perf's. `what` names them in a message. */
int grouping_parse(const char *what, const char *text, struct grouping *grouping,
                   struct error *error);
int grouping_check(Pmcd__Report__By first, const Pmcd__Report__By *rest, size_t count,
                   struct grouping *grouping, struct error *error);
/* For a Report, Diff or Timeline. It must have its filter, and the grouping must last as long as
 * the request. */
#define GROUPING_LEND(request, grouping)                                         \
    ((request).by = (grouping).keys[0], (request).then_by = (grouping).keys + 1, \
     (request).n_then_by = (grouping).count - 1, (request).filter->field = (grouping).field)
#define GROUPING_OF(request, grouping, error) \
    grouping_check((request)->by, (request)->then_by, (request)->n_then_by, grouping, error)

struct short_text grouping_key_name(Pmcd__Report__By key);
bool grouping_has(const struct grouping *grouping, Pmcd__Report__By key);

static inline bool grouping_is(const struct grouping *grouping, Pmcd__Report__By key)
{
    return grouping->count == 1 && grouping->keys[0] == key;
}

static inline bool grouping_key_is_code(Pmcd__Report__By key)
{
    return key == PMCD__REPORT__BY__FUNCTION || key == PMCD__REPORT__BY__MODULE ||
           key == PMCD__REPORT__BY__LINE;
}

bool grouping_has_code(const struct grouping *grouping);

static inline bool grouping_has_pid(const struct grouping *grouping)
{
    return grouping_has(grouping, PMCD__REPORT__BY__PROCESS) ||
           grouping_has(grouping, PMCD__REPORT__BY__THREAD);
}
