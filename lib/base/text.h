/* Untrusted bytes made into text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/buffer.h"

/* Names are UTF-8 whatever the user's locale, so their widths and globs follow this one. */
#define TEXT_LOCALE "C.UTF-8"

/*
 * Appends `bytes` as valid UTF-8 that cannot steer a terminal: control characters, direction
 * overrides and broken sequences become \xNN. Clean text passes unchanged, so it is idempotent.
 */
void text_add_clean(struct buffer *out, const void *bytes, size_t size);
/* The same as a new string. NULL stays NULL. */
char *text_clean(const char *text);
bool text_is_clean(const char *text);
/* Like text_add_clean, but lets control characters through, for formats that quote them. */
void text_add_utf8(struct buffer *out, const void *bytes, size_t size);

/* The columns that it takes on a terminal: two for a CJK character, none for a combining one. */
size_t text_width(const char *text);
/* The length in bytes of its longest start that fits in `width` columns. */
size_t text_head(const char *text, size_t width);
/* Its longest end that fits in `width` columns. */
const char *text_tail(const char *text, size_t width);
/* Edits needed to turn one into the other, ignoring case; a swap of neighbours is one edit. */
size_t text_distance(const char *a, const char *b);
/* Whether the first could be a slip for the second, or a short or a longer form of it. */
bool text_is_near(const char *typed, const char *name);

/* Copies as much as fits, and always terminates. */
void text_copy(char *out, size_t size, const char *text);
static inline bool text_starts(const char *text, const char *prefix)
{
    return !*prefix || (*text == *prefix && strncmp(text, prefix, strlen(prefix)) == 0);
}

bool text_ends(const char *text, const char *suffix);
bool text_equal(const char *a, const char *b); /* either may be NULL */
/*
 * By characters, and as both would be once cleaned. A NULL glob matches all. A name with brackets
 * or a backslash can also be given just as it is.
 */
bool text_matches(const char *glob, const char *text);
const char *text_basename(const char *path);
