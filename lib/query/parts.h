/* Reads a long stretch of samples in parts: one on each of a few CPUs, each by its own connection.
 */
#pragma once

#include "query/profile.h"

/* Adds the samples of that time to the profile, whose selection is open. */
typedef int parts_reader(struct profile *profile, int64_t since_ns, int64_t until_ns);

/* Has the same result as one call of `read` for all of the selected time. */
int parts_read(struct profile *profile, const Pmcd__Filter *filter, parts_reader *read);
