#include "pipeline/app_functions.h"

#include "base/intern.h"

enum { MAX_BYTES = 16 << 20 };

static struct module *get(struct app_functions *functions, enum module_kind kind,
                          const char *language, const char *file, const char *name)
{
    uint64_t of_file = intern_hash(file, strlen(file)) ^ (uintptr_t)language,
             of_name = intern_hash(name, strlen(name));
    struct module *module;
    for (; (module = map_get_pointer(&functions->modules, of_file, of_name)); of_name++)
        if (module->kind == kind && module->language == language &&
            strcmp(module->name, name) == 0 &&
            (kind == MODULE_APP_BUILTIN || strcmp(module->path, file) == 0))
            return module;

    AUTO_FREE char *builtin = *file ? NULL : mem_printf("[%s]", language);
    module = module_new_named(kind, builtin ?: file, name);
    module->language = language;
    map_put_pointer(&functions->modules, of_file, of_name, module);
    functions->bytes += sizeof(*module) + strlen(file) + strlen(name);
    return module;
}

struct module *app_functions_get(struct app_functions *functions, const char *language,
                                 const char *file, const char *name)
{
    return get(functions, *file ? MODULE_APP_FUNCTION : MODULE_APP_BUILTIN, language, file, name);
}

struct module *app_functions_get_stub(struct app_functions *functions, const char *language,
                                      const char *name)
{
    return get(functions, MODULE_STUB, language, "[jit]", name);
}

void app_functions_sweep(struct app_functions *functions, bool always)
{
    if (!always && functions->bytes < MAX_BYTES)
        return;
    map_each(slot, &functions->modules)
        module_unref(slot->pointer);
    map_free(&functions->modules);
    functions->bytes = 0;
}
