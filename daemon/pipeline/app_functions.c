#include "pipeline/app_functions.h"

#include "base/intern.h"

enum { SWEEP_BYTES = 2 << 20, MAX_BYTES = 16 << 20 };

static size_t bytes_of(const struct module *module)
{
    return sizeof(*module) + strlen(module->path) + strlen(module->name);
}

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
    functions->bytes += bytes_of(module);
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
    bool drops_all = always || functions->bytes >= MAX_BYTES;
    if (!drops_all && functions->bytes < functions->kept_bytes + SWEEP_BYTES)
        return;
    struct map kept = {0};
    map_each(slot, &functions->modules) {
        struct module *module = slot->pointer;
        if (module->references > 1 && !drops_all) {
            map_put_pointer(&kept, slot->a, slot->b, module);
            continue;
        }
        functions->bytes -= bytes_of(module);
        module_unref(module);
    }
    map_free(&functions->modules);
    functions->modules = kept;
    functions->kept_bytes = functions->bytes;
}
