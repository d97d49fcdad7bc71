/* Each returns the exit status, or a failure. */
#pragma once

#include "pmcctl/source/source.h"

int command_record(struct options *options, struct error *error);
int command_stat(struct options *options, struct error *error);
int command_changes(struct options *options, struct error *error);
int command_stacks(struct options *options, struct error *error);
int command_events(struct options *options, struct error *error);
int command_doctor(struct options *options, struct error *error);
int command_stop(struct options *options, struct error *error);
int command_list(struct options *options, struct error *error);
int command_status(struct options *options, struct error *error);
int command_delete(struct options *options, struct error *error);
int command_report(struct options *options, struct error *error);
int report_tree(struct options *options, struct error *error); /* with --tree or --callers */
/* A request with what --min and --limit say. */
Pmcd__Tree tree_request(const struct options *options);
/* Whether it has samples of both cycles and instructions. */
bool report_has_ratios(const Pmcd__Recording *recording);
int report_ratios(struct source *source, const struct options *options, Pmcd__Report request,
                  const Pmcd__Recording *recording, struct error *error);
int command_annotate(struct options *options, struct error *error);
int command_top(struct options *options, struct error *error);
int command_diff(struct options *options, struct error *error);
int command_resolve(struct options *options, struct error *error);
int command_ps(struct options *options, struct error *error);
int command_export(struct options *options, struct error *error);
int command_view(struct options *options, struct error *error);
int command_query(struct options *options, struct error *error);

#define EXPORT_FORMATS \
    "folded|pprof|svg|speedscope|speedscope-timed|firefox|perf-script|callgrind|gmon|db"
