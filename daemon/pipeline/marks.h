/* The modules that stand for marks (see format/schema.h), so that equal ones are the same. */
#pragma once

#include "base/intern.h"
#include "model/module.h"

/* Empty when zeroed. */
struct marks {
    struct intern keys;
    VEC(struct module *) modules; /* references, by the number of the key */
};

/* It lasts until the next marks_tidy. `group` is one of SCHEMA_MARK_OF_*. */
__attribute__((format(printf, 3, 4))) struct code_address
marks_get(struct marks *marks, const char *group, const char *format, ...);
/* Lets go of all if there are many, as there can be of a tracepoint's fields. */
void marks_tidy(struct marks *marks);
void marks_release(struct marks *marks);
