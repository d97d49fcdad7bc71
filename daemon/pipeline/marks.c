#include "pipeline/marks.h"

#include <stdarg.h>
#include <stdio.h>

enum { MANY = 4096, LONGEST = 4096 };

struct code_address marks_get(struct marks *marks, const char *group, const char *format, ...)
{
    char key[LONGEST], *name = stpcpy(key, group);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, key + sizeof(key) - name, format, arguments);
    va_end(arguments);
    uint32_t number = intern_text(&marks->keys, key);
    if (number > marks->modules.len)
        vec_add(&marks->modules, module_new_named(MODULE_LABEL, group, name));
    return (struct code_address){marks->modules.at[number - 1], 0};
}

void marks_release(struct marks *marks)
{
    vec_each(module, &marks->modules)
        module_unref(*module);
    vec_free(&marks->modules);
    intern_free(&marks->keys);
}

void marks_tidy(struct marks *marks)
{
    if (marks->modules.len > MANY)
        marks_release(marks);
}
