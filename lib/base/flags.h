/* The command line of a program that takes only options: long ones, -h and -V. */
#pragma once

#include <getopt.h>

#include "base/error.h"

/* Takes one option, by the `val` of its entry. Its value is in `optarg`. */
typedef int flags_taker(void *context, int option, struct error *error);

int flags_parse(int argc, char **argv, const struct option *known, flags_taker *take, void *context,
                struct error *error);
