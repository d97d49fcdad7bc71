/* The command line. One table of commands and one of options drive both parsing and help. */
#pragma once

#include <stdio.h>

#include "base/units.h"
#include "fleet/address.h"
#include "wire/wire.h"

enum { EXIT_USAGE = 2 };

/* A command takes the options of the groups that it names. */
enum option_group {
    OPTIONS_TARGET = 1 << 0,
    OPTIONS_SAMPLING = 1 << 1,
    OPTIONS_FILTER = 1 << 2,
    OPTIONS_REPORT = 1 << 3,
    OPTIONS_EXPORT = 1 << 4,
    OPTIONS_CSV = 1 << 5,
    OPTIONS_COUNTING = 1 << 6,
    OPTIONS_ROWS = 1 << 7,
    OPTIONS_DIFF = 1 << 8,
    OPTIONS_OUTPUT = 1 << 9,
    OPTIONS_ANNOTATE = 1 << 10,
    OPTIONS_TOP = 1 << 11,
    OPTIONS_FLEET = 1 << 12,
    OPTIONS_CAPTURE = 1 << 13,
    OPTIONS_DOCTOR = 1 << 14,
    OPTIONS_GLOBAL = 1 << 30, /* every command's */
};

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
    VEC(char *) fleet_labels;
    bool json, csv, wants_help, wants_version;

    Pmcd__Start start; /* its repeated fields are the lists below */
    const char *target_flag;
    id_list ids;
    VEC(char *) events;
    VEC(Pmcd__Label *) labels;

    uint64_t repeats, detail; /* 0 if not given */
    const char *separator;
    VEC(char *) metrics;

    Pmcd__Filter filter;
    id_list pids, tids, under, cpus;
    const char *by;
    int64_t limit; /* -1 if not given */
    const char *format, *output;
    const char *callers, *program;
    double min_percent, fail_above; /* likewise */
    int64_t base_since_ns, base_until_ns;
    bool weight, tree, wide, ratios, checks_pmu;
};

/* `commands` ends with a zeroed entry. Any failure is wrong usage. */
int options_parse(struct options *options, const struct command *commands, int argc, char **argv,
                  struct error *error);
void options_release(struct options *options);
void options_print(unsigned groups);

/* How many rows a table shows; 0 for all. */
uint32_t options_row_limit(const struct options *options);
/* units_choose, with a failure being wrong usage. */
int options_choose(const char *flag, const char *text, const char *words, struct error *error);

/* For mistakes that only a command can see; main() turns it into EXIT_USAGE. */
#define fail_usage(error, ...) fail_as(error, ERROR_USAGE, EINVAL, __VA_ARGS__)
