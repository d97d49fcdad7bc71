/* What the unit tests share: cmocka, seeded numbers and scratch directories. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The name belongs to base/error.h. fail_msg needs it, so that is defined anew. */
#undef fail
#undef fail_msg
#define fail_msg(format, ...) (print_error(format "\n", ##__VA_ARGS__), _fail(__FILE__, __LINE__))

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/mem.h"
#include "base/scope.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Ends the test's path for the static analyzer too, which cannot see cmocka's longjmp. */
#define require(condition)                      \
    do {                                        \
        if (!(condition)) {                     \
            fail_msg("not so: %s", #condition); \
            abort();                            \
        }                                       \
    } while (0)

void assert_contains(const char *text, const char *part);

/* The same numbers on every machine. */
void random_seed(uint64_t seed);
uint64_t random_below(uint64_t limit);

/* A new, empty directory. scratch_remove also frees the path. */
char *scratch_new(void);
void scratch_remove(char *directory);
DEFINE_CLEANUP(char *, scratch_remove)
#define AUTO_SCRATCH CLEANUP(scratch_removep) char

/* Writes a file below `directory`, making the folders on its way. */
void scratch_write(const char *directory, const char *path, const char *text);

static inline struct cursor over_text(const char *text)
{
    return cursor_over(text, strlen(text));
}
