#include "model/module.h"

#include "base/mem.h"

const struct module_traits module_traits[MODULE_KINDS] = {
    [MODULE_FILE] = {FRAME_NATIVE, NAMES_IN_ELF},
    [MODULE_VDSO] = {FRAME_NATIVE, NAMES_IN_ELF},
    [MODULE_KERNEL] = {FRAME_KERNEL, NAMES_IN_KALLSYMS},
    [MODULE_KERNEL_FUNCTION] = {FRAME_KERNEL, NAMES_IN_MODULE},
    [MODULE_GENERATED] = {FRAME_GENERATED, NAMES_IN_PERF_MAP},
    [MODULE_GENERATED_VIEW] = {FRAME_GENERATED, NAMES_IN_PERF_MAP},
    [MODULE_DUMP_VIEW] = {FRAME_GENERATED, NAMES_IN_JITDUMP},
    [MODULE_STUB] = {FRAME_GENERATED, NAMES_IN_MODULE},
    [MODULE_LABEL] = {FRAME_OTHER, NAMES_IN_MODULE},
    [MODULE_APP_FUNCTION] = {FRAME_APP, NAMES_IN_MODULE},
    [MODULE_APP_BUILTIN] = {FRAME_APP, NAMES_IN_MODULE},
    [MODULE_UNKNOWN] = {FRAME_OTHER, NAMES_NONE},
};

static struct module kernel = {MODULE_CORE_KERNEL_SERIAL, 1, MODULE_KERNEL, "[kernel]", .root = -1};
static struct module unknown = {MODULE_CORE_KERNEL_SERIAL + 1, 1, MODULE_UNKNOWN, "[unknown]",
                                .root = -1};
static atomic_uint_fast64_t next_serial = MODULE_CORE_KERNEL_SERIAL + 2;

struct module *module_kernel(void)
{
    return &kernel;
}

struct module *module_unknown(void)
{
    return &unknown;
}

struct module *module_new(enum module_kind kind, const char *path, int fd)
{
    struct module *module = NEW(struct module);
    module->references = 1;
    module->serial = next_serial++;
    module->kind = kind;
    module->path = mem_strdup(path);
    module->root = -1;
    if (module_name_source(module) == NAMES_IN_ELF) {
        module->file.fd = fd;
        module->file.debug_dirfd = -1;
    } else if (kind == MODULE_GENERATED) {
        module->generated.tmp_dirfd = -1;
    }
    return module;
}

struct module *module_new_named(enum module_kind kind, const char *path, const char *name)
{
    struct module *module = module_new(kind, path, -1);
    module->name = mem_strdup(name);
    return module;
}

struct module *module_new_view(enum module_kind kind, struct module *whole, int64_t certain,
                               int64_t possible)
{
    struct module *module = module_new(kind, whole->path, -1);
    module->view.whole = module_ref(whole);
    module->view.certain = certain;
    module->view.possible = possible;
    return module;
}

uint64_t module_newest_serial(void)
{
    return next_serial - 1;
}

struct module *module_ref(struct module *module)
{
    module->references++;
    return module;
}

void module_unref(struct module *module)
{
    if (!module || --module->references)
        return;
    switch (module->kind) {
    case MODULE_FILE:
    case MODULE_VDSO:
        scope_close(&module->file.fd);
        scope_close(&module->file.debug_dirfd);
        free(module->file.runtime);
        break;
    case MODULE_GENERATED:
        scope_close(&module->generated.tmp_dirfd);
        module_unref(module->generated.dump);
        break;
    case MODULE_GENERATED_VIEW:
    case MODULE_DUMP_VIEW:
        module_unref(module->view.whole);
        break;
    case MODULE_KERNEL_FUNCTION:
    case MODULE_STUB:
    case MODULE_LABEL:
    case MODULE_APP_FUNCTION:
    case MODULE_APP_BUILTIN:
        free(module->name);
        break;
    default:
        break;
    }
    scope_close(&module->root);
    free(module->path);
    free(module);
}
