/* The parts of a filter that look into stacks: `focus` and `no_kernel`. They rework a full profile.
 */
#pragma once

#include "query/profile.h"

static inline bool narrowing_is_asked(const Pmcd__Filter *filter)
{
    return filter && (filter->focus.len || filter->no_kernel);
}

/* Returns whether the profile has the focus, or a failure if it must. `filter` may be NULL. */
int narrowing_apply(struct profile *profile, const Pmcd__Filter *filter, bool must_have_focus);
