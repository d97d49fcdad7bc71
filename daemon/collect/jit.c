#include "collect/jit.h"

#include "base/clock.h"

/* A file's time can be a clock tick behind the write. */
static const int64_t coarsest_tick = 10 * MILLISECOND;
enum { MAX_ERAS = 16 };

/* The time from one look that found a change to the next. */
struct era {
    int64_t written_ns; /* the map's mtime */
    struct module *before, *around,
        *after; /* views for samples taken before that write, and so on */
};

struct watch {
    struct module *code;
    uint64_t turn;
    int64_t size;
    VEC(struct era) eras;
};

static void free_era(struct era *era)
{
    module_unref(era->before);
    module_unref(era->around);
    module_unref(era->after);
}

static void look(struct watch *watch)
{
    int64_t size, written_ns;
    AUTO_CLOSE int fd = module_find_perf_map(watch->code, REACH_CACHED, &size, &written_ns);
    if (fd < 0 || (watch->eras.len && size == watch->size &&
                   written_ns == vec_last(&watch->eras)->written_ns))
        return;
    if (watch->eras.len == MAX_ERAS) {
        free_era(watch->eras.at);
        memmove(watch->eras.at, watch->eras.at + 1, --watch->eras.len * sizeof(struct era));
    }
    /* Before the last write, its line was not there; of the other new lines we cannot tell. */
    int64_t certain = MIN(watch->size, size);
    vec_add(&watch->eras,
            {written_ns, module_view(watch->code, certain, MAX(size - 1, certain)),
             module_view(watch->code, certain, size), module_view(watch->code, size, size)});
    watch->size = size;
}

static struct module *view_at(struct jit_maps *maps, struct module *code, int64_t unix_ns)
{
    struct watch *watch = map_get_pointer(&maps->watches, code->serial, 0);
    if (!watch) {
        watch = NEW(struct watch);
        *watch = (struct watch){.code = module_ref(code), .turn = maps->turn - 1};
        map_put_pointer(&maps->watches, code->serial, 0, watch);
    }
    if (watch->turn != maps->turn)
        look(watch);
    watch->turn = maps->turn;

    /* The first write that was not over by then. Lines before it may have come since the last look.
     */
    vec_each(era, &watch->eras)
        if (unix_ns - coarsest_tick < era->written_ns)
            return unix_ns < era->written_ns ? era->before : era->around;
    return watch->eras.len ? vec_last(&watch->eras)->after : code;
}

void jit_maps_date(struct jit_maps *maps, struct trace *trace, int64_t unix_ns)
{
    struct module *code = NULL, *view = NULL;
    for (struct code_address *frame = trace->frames; frame < trace->frames + trace->count;
         frame++) {
        if (frame->module->kind != MODULE_ANONYMOUS)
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
        if (!thorough && !watch->code->is_abandoned) {
            map_put_pointer(&kept, slot->a, 0, watch);
            continue;
        }
        vec_each(era, &watch->eras)
            free_era(era);
        vec_free(&watch->eras);
        module_unref(watch->code);
        free(watch);
    }
    map_free(&maps->watches);
    maps->watches = kept;
}
