/* What perf's users type. Where it means the same here it is taken, and else answered. */
#pragma once

#include <stdbool.h>

#include "pmcctl/cli/flag_ids.h"
#include "pmcctl/cli/option_groups.h"

struct perf_option {
    const char *name; /* or NULL */
    char letter;      /* or 0 */
    bool takes_value;
    unsigned groups;
    int id;             /* of ours that does the same */
    const char *advice; /* if there is none */
};

/* It ends with a zeroed entry. */
extern const struct perf_option perf_options[];
/* What to do in place of one of perf's commands, or NULL. */
const char *perf_advice_on_command(const char *name);
