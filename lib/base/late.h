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
/* `file` is a literal. It goes into a section, from which debian/late-depends reads it. */
#define LATE_LOAD(pointers, list, file, package, error)                                     \
    ({                                                                                      \
        static const char file_[] __attribute__((section(".late_libraries"))) = {file};     \
        late_load(&(pointers), (const char *const[]){list(LATE_NAME) NULL}, file_, package, \
                  error);                                                                   \
    })
/* A macro's value as a literal, for a library whose header gives the version in its name. */
#define LATE_VERSION(macro) LATE_QUOTE(macro)
#define LATE_QUOTE(number) #number

/* Sets one pointer for each name. `package` is Debian's, for the error. */
int late_load(void *pointers, const char *const *names, const char *file, const char *package,
              struct error *error);
