/* Profiles in the formats of other tools. */
#pragma once

#include "base/buffer.h"
#include "query/profile.h"

int export_serve(const struct query *query, const Pmcd__Export *request);

/* What a format writes to. It appends to `pending`, and calls export_flush now and then. */
struct export
{
    const struct query *query;
    const Pmcd__Export *request;
    struct profile *profile, *base; /* `base` is NULL unless comparing */
    struct buffer pending;
};

/* Sends the whole chunks that are pending. */
int export_flush(struct export *export);

int callgrind_write(struct export *export);
int firefox_write(struct export *export);
int folded_write(struct export *export);
int perf_script_write(struct export *export);
int pprof_write(struct export *export);
int speedscope_write(struct export *export);
int speedscope_write_timed(struct export *export);
int svg_write(struct export *export);
/* This one has no profile: it loads one for each event, and sends the summary itself. */
int excerpt_write(struct export *export);
