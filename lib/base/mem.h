/*
 * Allocation and growable arrays. These end the program when memory runs out: every queue and
 * cache has a bound, and the database survives a crash. libpmcd must not use them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define NEW(type) ((type *)mem_zeroed(1, sizeof(type)))

/* A program may set its own way to end. It must not allocate, and any thread may call it. */
extern void (*mem_on_exhaustion)(void);

/* For what a library has allocated. */
__attribute__((returns_nonnull)) void *mem_checked(void *allocation);
__attribute__((returns_nonnull, malloc)) void *mem_alloc(size_t size);
__attribute__((returns_nonnull, malloc)) void *mem_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull, malloc)) void *mem_copy(const void *bytes, size_t size);
/* NULL stays NULL. */
char *mem_strdup(const char *text);
__attribute__((returns_nonnull)) char *mem_strndup(const char *text, size_t length);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *mem_printf(const char *format, ...);
/* Returns `array`, moved if need be, with room for `wanted` elements. */
__attribute__((returns_nonnull)) void *mem_grow(void *array, size_t *capacity, size_t wanted,
                                                size_t size);

/* A growable array, empty when zeroed. Growing moves the elements. */
#define VEC(type)             \
    struct {                  \
        __typeof__(type) *at; \
        size_t len, cap;      \
    }

#define vec_reserve(v, wanted)                 \
    ((v)->at = (v)->at && (wanted) <= (v)->cap \
                   ? (v)->at                   \
                   : mem_grow((v)->at, &(v)->cap, (wanted), sizeof(*(v)->at)))

#define vec_add(v, ...)                            \
    do {                                           \
        __typeof__(*(v)->at) added_ = __VA_ARGS__; \
        vec_reserve(v, (v)->len + 1);              \
        (v)->at[(v)->len++] = added_;              \
    } while (0)

#define vec_each(item, v) \
    for (__typeof__ (&*(v)->at)(item) = (v)->at; (item) && (item) < (v)->at + (v)->len; (item)++)

/* Removes the elements equal to `value`, keeping the order of the rest. */
#define vec_remove(v, value)                        \
    do {                                            \
        size_t kept_ = 0;                           \
        for (size_t at_ = 0; at_ < (v)->len; at_++) \
            if ((v)->at[at_] != (value))            \
                (v)->at[kept_++] = (v)->at[at_];    \
        (v)->len = kept_;                           \
    } while (0)

#define vec_last(v) (&(v)->at[(v)->len - 1])

#define vec_sort(v, compare)                                     \
    do {                                                         \
        if ((v)->len > 1)                                        \
            qsort((v)->at, (v)->len, sizeof(*(v)->at), compare); \
    } while (0)

/* By binary search, how many elements meet `condition`. Those that do must come first. */
#define vec_count_while(v, item, condition)                   \
    ({                                                        \
        size_t low_ = 0, high_ = (v)->len;                    \
        while (low_ < high_) {                                \
            size_t middle_ = low_ + (high_ - low_) / 2;       \
            __typeof__ (&*(v)->at)(item) = &(v)->at[middle_]; \
            if (condition)                                    \
                low_ = middle_ + 1;                           \
            else                                              \
                high_ = middle_;                              \
        }                                                     \
        low_;                                                 \
    })

#define vec_free(v) (free((v)->at), (v)->at = NULL, (v)->len = (v)->cap = 0)

/* For qsort: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
