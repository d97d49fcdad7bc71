#include "pipeline/jit.h"

#include "base/clock.h"
#include "system/module_file.h"
#include "system/safe_open.h"

/* A file's time can be a clock tick behind the write. */
static const int64_t coarsest_tick = 10 * MILLISECOND;
enum { MAX_VERSIONS = 16 };

/* The map as one look found it, if that differed from the look before. */
struct version {
    int64_t written_ns; /* the map's mtime */
    struct module *before, *around,
        *after; /* views for samples taken before that write, and so on */
};

struct watch {
    struct module *code;
    uint64_t pass;
    int64_t size;
    VEC(struct version) versions;
};

static void free_version(struct version *version)
{
    module_unref(version->before);
    module_unref(version->around);
    module_unref(version->after);
}

static void look(struct watch *watch)
{
    int64_t size, written_ns;
    AUTO_CLOSE int fd = module_file_find_perf_map(watch->code, OPEN_CACHED, &size, &written_ns);
    if (fd < 0 || (watch->versions.len && size == watch->size &&
                   written_ns == vec_last(&watch->versions)->written_ns))
        return;
    if (watch->versions.len == MAX_VERSIONS) {
        free_version(watch->versions.at);
        memmove(watch->versions.at, watch->versions.at + 1,
                --watch->versions.len * sizeof(struct version));
    }
    /* Before the last write, its line was not there; of the other new lines we cannot tell. */
    int64_t certain = MIN(watch->size, size);
    vec_add(&watch->versions,
            {written_ns, module_new_view(watch->code, certain, MAX(size - 1, certain)),
             module_new_view(watch->code, certain, size),
             module_new_view(watch->code, size, size)});
    watch->size = size;
}

static struct module *view_at(struct jit_maps *maps, struct module *code, int64_t unix_ns)
{
    struct watch *watch = map_get_pointer(&maps->watches, code->serial, 0);
    if (!watch) {
        watch = NEW(struct watch);
        *watch = (struct watch){.code = module_ref(code), .pass = maps->pass - 1};
        map_put_pointer(&maps->watches, code->serial, 0, watch);
    }
    if (watch->pass != maps->pass)
        look(watch);
    watch->pass = maps->pass;

    /* The first write that was not over by then. Lines before it may have come since the last look.
     */
    vec_each(version, &watch->versions)
        if (unix_ns - coarsest_tick < version->written_ns)
            return unix_ns < version->written_ns ? version->before : version->around;
    return watch->versions.len ? vec_last(&watch->versions)->after : code;
}

void jit_maps_date(struct jit_maps *maps, struct trace *trace, int64_t unix_ns)
{
    struct module *code = NULL, *view = NULL;
    for (struct code_address *frame = trace->frames; frame < trace->frames + trace->count;
         frame++) {
        if (frame->module->kind != MODULE_GENERATED)
            continue;
        if (frame->module != code)
            view = view_at(maps, code = frame->module, unix_ns);
        frame->module = view;
    }
}

void jit_maps_sweep(struct jit_maps *maps, bool thorough)
{
    struct map kept = {0};
    map_each(slot, &maps->watches) {
        struct watch *watch = slot->pointer;
        if (!thorough && !module_has_ended(watch->code)) {
            map_put_pointer(&kept, slot->a, 0, watch);
            continue;
        }
        vec_each(version, &watch->versions)
            free_version(version);
        vec_free(&watch->versions);
        module_unref(watch->code);
        free(watch);
    }
    map_free(&maps->watches);
    maps->watches = kept;
}
