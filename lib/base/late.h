/*
 * Shared libraries that are loaded on first use, because loading them with the program would cost
 * more than most runs do. A list is a macro that applies its argument to each function's name:
 *
 *     #define FUNCTIONS(X) X(cs_open) X(cs_close)
 *     static struct { FUNCTIONS(LATE_POINTER) } capstone;
 *     LATE_LOAD(capstone, FUNCTIONS, "libcapstone.so.4", "libcapstone4", error)
 */
#pragma once

#include "base/error.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name. */
#define LATE_POINTER(name) __typeof__(&name) name;
#define LATE_NAME(name) #name,
#define LATE_LOAD(pointers, list, file, package, error) \
    late_load(&(pointers), (const char *const[]){list(LATE_NAME) NULL}, file, package, error)

/* Sets one pointer for each name. `package` is Debian's, for the error. */
int late_load(void *pointers, const char *const *names, const char *file, const char *package,
              struct error *error);
