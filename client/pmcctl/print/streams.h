/* The standard streams, set up so that a failure to write is reported with its true cause. */
#pragma once

#include "base/error.h"

/* Before anything is opened or printed. */
void streams_prepare(void);
/* Flushes stdout, and fails if any of it could not be written. */
int streams_finish(struct error *error);
