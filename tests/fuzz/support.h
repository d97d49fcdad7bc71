/*
 * What the fuzz targets share. Most read their input as choices from which they build a message
 * that is nearly right, and then damage it: so they get past the first checks without a corpus.
 */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/mem.h"
#include "base/scope.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

/* Once the input is used up, every choice is 0. */
static inline unsigned choose(struct cursor *in, unsigned limit)
{
    return cursor_u8(in) % limit;
}

static inline bool choose_rarely(struct cursor *in)
{
    return choose(in, 16) == 15;
}

/* Below `limit`, but now and then any number. */
uint64_t choose_number(struct cursor *in, unsigned limit);
/* Adds up to `longest` bytes of the input, none of them NUL, and then a NUL. */
void choose_string(struct cursor *in, unsigned longest, struct buffer *out);
/* May overwrite bytes, cut the end off or add to it. Returns whether it did. */
bool damage(struct cursor *in, struct buffer *message);

/* A copy with nothing after it, so that ASan sees a read of one byte too many. */
void *exact_copy(const struct buffer *buffer);
bool lies_within(const void *part, size_t size, struct cursor whole);
/* Reads the part of an inspector's reply that gives one function for this address. */
const char *read_answer(struct cursor *reply, uint64_t address);
