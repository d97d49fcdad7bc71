/* JSON, for scripts. */
#pragma once

#include "pmcctl/print/json_stream.h"

/* These take over the object. */
void json_print(json_object *object);
/* Prints it with the answer's table added as "rows". */
void json_print_with_rows(json_object *object, const struct answer *answer);
