/* What happened when. */
#pragma once

#include "query/query.h"

int timeline_serve(const struct query *query, const Pmcd__Timeline *request);
/* Losses, added up by step, and gaps. */
int timeline_serve_losses(const struct query *query, const Pmcd__Filter *filter);
