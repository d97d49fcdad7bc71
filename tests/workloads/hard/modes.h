/* For workloads whose first argument chooses what they do. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "../spin.h"

enum { MS = 100 };

#define MODE(name) (argc > 1 && strcmp(argv[1], name) == 0)

static inline void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        _exit(1);
    }
}
