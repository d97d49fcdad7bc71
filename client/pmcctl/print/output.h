/* Where a result goes: stdout, a device, or a file that appears whole or not at all. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/scope.h"
#include "pmcctl/print/spool.h"

struct output {
    int fd;
    const char *name; /* NULL for stdout */
    struct spool spool;
    int failure;        /* of the first write that failed */
    char *draft, *path; /* the draft becomes the file only when it is whole */
};

#define AUTO_OUTPUT(name) CLEANUP(output_close) struct output name = {.fd = -1}

/* `path` is NULL or "-" for stdout. Binary data is refused on a terminal. */
int output_open(struct output *output, const char *path, bool is_binary, struct error *error);
/* After a failure it writes no more, and output_check and output_finish describe that failure. */
int output_write(struct output *output, const void *bytes, size_t size);
int output_check(const struct output *output, struct error *error);
int output_finish(struct output *output, struct error *error);
/* Removes what was not finished. */
void output_close(struct output *output);

/* Describes a failure to write to the file of that name, or with NULL to stdout. */
int output_fail(const char *name, int failure, struct error *error);
/* For a program that must end at once. It is safe in a signal handler. */
void output_remove_draft(void);
