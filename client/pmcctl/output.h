/* Where a result goes: stdout, a device, or a file that appears whole or not at all. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/scope.h"

struct output {
    int fd;
    const char *name;
    char *draft, *path; /* the draft becomes the file only when it is whole */
};

#define AUTO_OUTPUT(name) CLEANUP(output_close) struct output name = {.fd = -1}

/* `path` is NULL or "-" for stdout. Binary data is refused on a terminal. */
int output_open(struct output *output, const char *path, bool is_binary, struct error *error);
int output_finish(struct output *output, struct error *error);
/* Removes what was not finished. */
void output_close(struct output *output);
