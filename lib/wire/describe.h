/* A summary's figures in words, the same on a terminal and in a flame graph. */
#pragma once

#include "base/units.h"
#include "wire/wire.h"

/* A weight in the summary's unit. */
struct short_text describe_weight(const Pmcd__Summary *summary, int64_t weight);
/* A new string: the event, its weight, and how many samples there are, were lost and were cut. */
char *describe_totals(const Pmcd__Summary *summary);
/* How many samples of equal weight should stand for its total, in a format that can only count. */
uint64_t describe_equal_samples(const Pmcd__Summary *summary);
