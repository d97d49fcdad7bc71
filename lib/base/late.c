#include "base/late.h"

#include <dlfcn.h>
#include <string.h>

int late_load(void *pointers, const char *const *names, const char *file, const char *package,
              struct error *error)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; names[i]; i++) {
        void *function = library ? dlsym(library, names[i]) : NULL;
        if (!function)
            return fail(error, ENOENT, "cannot load %s (%s)" CURE "install %s", file, dlerror(),
                        package);
        memcpy((char *)pointers + i * sizeof(function), &function, sizeof(function));
    }
    return 0;
}
