/* JSON, for scripts. */
#pragma once

#include <json-c/json_object.h>

#include "pmcctl/answer.h"

void json_put_integer(json_object *object, const char *key, int64_t integer);
void json_put_text(json_object *object, const char *key, const char *text); /* "" is null */
json_object *json_of_texts(char *const *texts, size_t count);
json_object *json_of_recording(const Pmcd__Recording *recording);
void json_put_gaps(json_object *object, const Pmcd__Summary *summary);
json_object *json_of_summary(const Pmcd__Summary *summary);
json_object *json_of_row(const Pmcd__Columns *columns, const Pmcd__Row *row);

json_object *json_of_rows(const struct answer *answer);

/* These take over the object. */
void json_write(json_object *object, FILE *stream);
void json_print(json_object *object);
/* Prints it with the answer's table added as "rows". */
void json_print_with_rows(json_object *object, const struct answer *answer);
