/* The kinds of value that a setting can have: how each is read, and how it is written. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

struct setting {
    const char *key;
    const struct value_kind *kind;
    size_t offset;        /* in struct config */
    uint64_t least, most; /* of numbers and sizes; for text, `most` is its room */
};

struct value_kind {
    int (*parse)(const struct setting *setting, const char *text, void *value, struct error *error);
    void (*print)(const void *value, struct buffer *out);
};

extern const struct value_kind value_path, value_name, value_switch, value_number, value_size,
    value_duration, value_headroom, value_arguments;
