#pragma once

#include "base/error.h"

/* For programs that only read the database and face a network. Started by root, they become the
 * least user who can still read it. */
int db_become_reader(const char *db_path, struct error *error);
