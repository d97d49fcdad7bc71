/* Replies as JSON, the same from pmcctl and over HTTP. */
#pragma once

#include <json-c/json_object.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "wire/wire.h"

void json_put_integer(json_object *object, const char *key, int64_t integer);
void json_put_text(json_object *object, const char *key, const char *text); /* "" is null */
json_object *json_of_texts(char *const *texts, size_t count);
json_object *json_of_value(const Pmcd__Value *value);
json_object *json_of_recording(const Pmcd__Recording *recording);
void json_put_gaps(json_object *object, const Pmcd__Summary *summary);
json_object *json_of_summary(const Pmcd__Summary *summary);
/* Fails if two have one name: of two equal keys, a reader of JSON would see only one. */
int json_check_columns(const Pmcd__Columns *columns, struct error *error);

/* The name as JSON, with its colon; to be freed. */
char *json_key(const char *name);

struct json_keys {
    char **at;
    size_t len;
};

struct json_keys json_keys_of(const Pmcd__Columns *columns);
void json_keys_release(struct json_keys *keys);
/* Appends it as an object. It must have a value for each key. */
void json_add_row(struct buffer *out, const struct json_keys *keys, const Pmcd__Row *row);

/* Appends a value as JSON. */
void json_add_value(struct buffer *out, const Pmcd__Value *value);
void json_add_text(struct buffer *out, const char *text);
/* Valid until the object changes or goes. */
const char *json_text(json_object *object);

/* Appends a value as people read it. `raw` lets control characters through. */
void value_format(const Pmcd__Value *value, bool raw, struct buffer *out);

DEFINE_CLEANUP(json_object *, json_object_put)
