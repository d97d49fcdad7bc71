/* Why a recording has no samples at all, and what would help. */
#pragma once

#include "wire/wire.h"

void no_samples_advise(const Pmcd__Recording *recording);
