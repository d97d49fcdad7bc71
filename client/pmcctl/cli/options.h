/* The command line. */
#pragma once

#include <stdio.h>

#include "base/units.h"
#include "fleet/address.h"
#include "pmcctl/cli/flags.h"
#include "query/grouping.h"

enum { EXIT_USAGE = 2 };
enum { FAIL_ON_TOTAL = 1 << 0, FAIL_ON_ROWS = 1 << 1 };

struct options;

struct command {
    const char *name, *operands, *summary;
    unsigned groups;
    int least_operands, most_operands; /* -1: the rest is a command line */
    /* Returns the exit status, or a failure. */
    int (*run)(struct options *options, struct error *error);
    const char *details; /* for its help */
};

struct options {
    const struct command *command;
    char **operands;
    int operand_count;
    const char *socket_path, *db_path;
    struct address_flags clickhouse;
    const char *hosts;
    bool json, csv, quiet, wants_help, wants_version;

    Pmcd__Start start; /* its repeated fields are the lists below */
    const char *target_flag;
    id_list ids;
    VEC(char *) events, fields;
    VEC(Pmcd__Label *) labels;

    int64_t delay_ns;
    uint64_t repeats, detail; /* 0 if not given */
    const char *separator;
    VEC(char *) metrics;

    Pmcd__Filter filter;
    id_list pids, tids, under, cpus;
    VEC(char *) wanted_labels;
    struct time_bound since, until, base_since, base_until;
    const char *by;
    int64_t limit; /* -1 if not given */
    const char *format, *output;
    const char *callers, *program;
    double min_percent, fail_above; /* likewise */
    unsigned fail_on;
    int64_t step_ns;
    bool weight, tree, wide, ratios, checks_pmu, waiters, wakers, no_children, shows_kernel;
};

/* `commands` ends with a zeroed entry. Any failure is wrong usage. */
int options_parse(struct options *options, const struct command *commands, int argc, char **argv,
                  struct error *error);
void options_release(struct options *options);

/* How many rows a table shows; 0 for all. */
uint32_t options_row_limit(const struct options *options);
/* What --by says, or else the function. */
int options_grouping(const struct options *options, struct grouping *grouping, struct error *error);
/* Scripts go on getting the rows of waits that they always have. */
static inline bool options_by_waiter(const struct options *options)
{
    return options->waiters || !options->json;
}
/* units_choose, with a failure being wrong usage. */
int options_choose(const char *flag, const char *text, const char *words, struct error *error);
