/* The table of flags, which drives both parsing and help. */
#pragma once

#include <getopt.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/mem.h"
#include "pmcctl/cli/option_groups.h"

void flags_print(unsigned groups);

struct flag_reader {
    unsigned groups;
    VEC(struct option) known;
    struct buffer letters;
};

/* With `in_order`, the first operand ends the options. */
struct flag_reader flag_reader_new(unsigned groups, bool in_order);
/* Returns a flag's id with its value in `optarg`, or 0 with the operands at `optind`, or a failure.
 */
int flag_reader_next(struct flag_reader *reader, int argc, char **argv, struct error *error);
void flag_reader_release(struct flag_reader *reader);

/* For mistakes that only a command can see; main() turns it into EXIT_USAGE. */
#define fail_usage(error, ...) fail_as(error, ERROR_USAGE, EINVAL, __VA_ARGS__)
