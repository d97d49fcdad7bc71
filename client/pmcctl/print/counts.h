/* Shows a recording's counts, for stat and for report. */
#pragma once

#include "pmcctl/print/runs.h"

/* What --by may say about counts. Returns a Pmcd__Counts__By. */
int counts_parse_by(const struct options *options, struct error *error);
/* The totals, with what is derived from them, and a table by thread, process or CPU if asked. */
int counts_show(struct source *source, const struct options *options, Pmcd__Filter *filter,
                const struct runs *runs, struct error *error);
int counts_add_run(struct runs *runs, struct source *source, Pmcd__Filter *filter,
                   struct command_times times, struct error *error);

/* Prints readings as they come. Zeroed at first. */
struct interval_printer {
    int64_t latest_ns;
};
int counts_show_intervals(struct interval_printer *printer, struct source *source,
                          const struct options *options, Pmcd__Filter filter, struct error *error);
