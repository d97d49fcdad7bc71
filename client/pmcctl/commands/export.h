#pragma once

#include "pmcctl/source/source.h"

/* Asks for an export, and writes it to stdout or, whole or not at all, to the file that -o names.
 */
int export_to_output(struct source *source, const struct options *options, Pmcd__Export *request,
                     struct error *error);
/* The client makes this one, since its addresses come from the program's own file. */
int export_gmon(struct options *options, struct error *error);
