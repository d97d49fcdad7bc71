#include "runtime/runtime.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define DECLARE(name) extern const struct runtime name##_runtime;
#define ADDRESS(name) &name##_runtime,
RUNTIMES(DECLARE)
static const struct runtime *const runtimes[RUNTIME_END] = {NULL, RUNTIMES(ADDRESS)};

const struct runtime *runtime_by_number(uint32_t number)
{
    return number < RUNTIME_END ? runtimes[number] : NULL;
}

bool runtime_is_likely(const char *path)
{
    const char *name = text_basename(path);
    name += text_starts(name, "lib") ? strlen("lib") : 0;
    for (uint32_t number = 1; number < RUNTIME_END; number++)
        if (text_starts(name, runtimes[number]->file_prefix))
            return true;
    return false;
}

bool runtime_refuse(struct runtime_description *description, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description->problem, sizeof(description->problem), format, arguments);
    va_end(arguments);
    return true;
}

bool runtime_refuse_version(struct runtime_description *description, unsigned major, unsigned minor,
                            const char *known)
{
    return runtime_refuse(description, "it is version %u.%u, and pmcd knows %s", major, minor,
                          known);
}

bool runtime_refuse_build(struct runtime_description *description, unsigned major, unsigned minor)
{
    return runtime_refuse(description, "its structures are not those of an ordinary build of %u.%u",
                          major, minor);
}

bool runtime_set_root(struct runtime_file *file, struct runtime_description *description,
                      uint64_t code, uint64_t root)
{
    description->root_distance = (int64_t)(root - code);
    return runtime_file_offset(file, code, &description->code_offset) ||
           runtime_refuse(description, "its symbols lie outside its code");
}
