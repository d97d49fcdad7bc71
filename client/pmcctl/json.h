/* JSON, for scripts. */
#pragma once

#include "pmcctl/answer.h"
#include "json/reply.h"

json_object *json_of_rows(const struct answer *answer);

/* These take over the object. */
void json_write(json_object *object, FILE *stream);
void json_print(json_object *object);
/* Prints it with the answer's table added as "rows". */
void json_print_with_rows(json_object *object, const struct answer *answer);
