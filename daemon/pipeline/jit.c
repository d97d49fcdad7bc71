#include "pipeline/jit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "system/module_file.h"
#include "system/safe_open.h"

/* A file's time can be a clock tick behind the write. */
static const int64_t coarsest_tick = 10 * MILLISECOND;
static const int64_t search_pause = 250 * MILLISECOND;
enum { MAX_VERSIONS = 16 };
/*
 * Each view has frames of its own, and none for code that is replaced within it. So those of a
 * jitdump are short while it changes, and grow to this share of the time since it last did.
 */
static const int64_t shortest_view = 50 * MILLISECOND;
enum { VIEWS_IN_QUIET_TIME = 4 };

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
    int64_t next_search; /* for a map, where no frame needs one */

    /* For a jitdump. */
    int64_t looked, changed; /* the latter is the last look before it did */
    struct module *views[MAX_VERSIONS];
    size_t views_made;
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
            {written_ns,
             module_new_view(MODULE_GENERATED_VIEW, watch->code, certain, MAX(size - 1, certain)),
             module_new_view(MODULE_GENERATED_VIEW, watch->code, certain, size),
             module_new_view(MODULE_GENERATED_VIEW, watch->code, size, size)});
    watch->size = size;
}

static void look_at_dump(struct watch *watch, const struct module *dump)
{
    struct statx status = {0};
    statx(dump->file.fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status);
    int64_t now = clock_monotonic();
    if ((int64_t)status.stx_size != watch->size || !watch->looked)
        watch->changed = watch->looked ?: now;
    watch->size = (int64_t)status.stx_size;
    watch->looked = now;
}

static struct module *view_of_dump(struct watch *watch, int64_t time)
{
    for (size_t i = 0; i < MAX_VERSIONS && watch->views[i]; i++) {
        struct module *view = watch->views[i];
        /* A long one may have been named before the file changed. */
        bool is_outdated = view->view.certain < watch->changed && time >= watch->changed;
        if (time >= view->view.certain && time <= view->view.possible && !is_outdated)
            return view;
    }
    int64_t length = MAX(shortest_view, (time - watch->changed) / VIEWS_IN_QUIET_TIME);
    struct module **slot = &watch->views[watch->views_made++ % MAX_VERSIONS];
    module_unref(*slot);
    return *slot = module_new_view(MODULE_DUMP_VIEW, watch->code, time, time + length);
}

static struct watch *watch_of(struct jit_maps *maps, struct module *code)
{
    struct watch *watch = map_get_pointer(&maps->watches, code->serial, 0);
    if (!watch) {
        watch = NEW(struct watch);
        *watch = (struct watch){.code = module_ref(code), .pass = maps->pass - 1};
        map_put_pointer(&maps->watches, code->serial, 0, watch);
    }
    if (watch->pass != maps->pass && code->generated.dump)
        look_at_dump(watch, code->generated.dump);
    else if (watch->pass != maps->pass)
        look(watch);
    watch->pass = maps->pass;
    return watch;
}

bool jit_maps_has_map(struct jit_maps *maps, struct module *code, int64_t time)
{
    struct watch *watch = map_get_pointer(&maps->watches, code->serial, 0);
    if (!watch || time > watch->next_search) {
        watch = watch_of(maps, code);
        watch->next_search = time + search_pause;
    }
    return code->generated.dump || watch->versions.len;
}

static struct module *view_at(struct jit_maps *maps, struct module *code, int64_t time,
                              int64_t unix_ns)
{
    struct watch *watch = watch_of(maps, code);
    if (code->generated.dump)
        return view_of_dump(watch, time);
    /* The first write that was not over by then. Lines before it may have come since the last look.
     */
    vec_each(version, &watch->versions)
        if (unix_ns - coarsest_tick < version->written_ns)
            return unix_ns < version->written_ns ? version->before : version->around;
    return watch->versions.len ? vec_last(&watch->versions)->after : code;
}

void jit_maps_date(struct jit_maps *maps, struct trace *trace, const struct space *space,
                   int64_t time, int64_t unix_ns)
{
    struct module *code = NULL, *view = NULL;
    for (struct code_address *frame = trace->frames; frame < trace->frames + trace->count;
         frame++) {
        if (frame->module->kind != MODULE_GENERATED)
            continue;
        if (frame->module != code)
            view = view_at(maps, code = frame->module, time, unix_ns);
        const struct mapping *region = space_find(space, frame->offset, time);
        *frame = (struct code_address){
            view, generated_offset(frame->offset, region ? region->start : frame->offset)};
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
        for (size_t i = 0; i < MAX_VERSIONS; i++)
            module_unref(watch->views[i]);
        module_unref(watch->code);
        free(watch);
    }
    map_free(&maps->watches);
    maps->watches = kept;
}
