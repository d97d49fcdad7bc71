#include "pipeline/app_names.h"

#include "base/clock.h"
#include "inspect/protocol.h"

enum { BYTES_OF_MODULE = 256 };

struct app_name {
    struct app_function function; /* its module is a reference, or NULL */
    struct epoch_range epochs;    /* in which that was at its address */
    enum app_lookup failure;      /* of the last question, or APP_AWAITED during one */
    int64_t answered;             /* a sample from after this may find another answer */
    int64_t read, last_use;
    bool has_run; /* in the last of its epochs, before it was read */
    size_t bytes; /* of the function */
};

static const size_t bytes_of_name = sizeof(struct app_name) + 2 * sizeof(struct map_slot);

static void drop_function(struct app_names *names, struct app_name *name)
{
    module_unref(TAKE(name->function.module));
    vec_free(&name->function.lines);
    app_cache_charge(names->cache, -name->bytes);
    name->bytes = 0;
}

void app_names_forget(struct app_names *names, int64_t unused_since)
{
    struct map kept = {0};
    map_each(slot, &names->known) {
        struct app_name *name = slot->pointer;
        if (name->last_use >= unused_since) {
            map_put_pointer(&kept, slot->a, 0, name);
            continue;
        }
        drop_function(names, name);
        app_cache_charge(names->cache, -bytes_of_name);
        free(name);
    }
    map_free(&names->known);
    names->known = kept;
}

/*
 * A function that has been freed can still be read, and another can take its address within the
 * same epoch. So later samples trust only what was running when it was read.
 */
static bool was_there(struct app_name *name, const struct app_moment *sample)
{
    struct epoch_range wanted = sample->epochs[EPOCH_OF_FUNCTIONS];
    if (!name->function.module || !epoch_range_covers(name->epochs, wanted))
        return false;
    name->has_run |= sample->time <= name->read && wanted.first == name->epochs.last;
    return name->has_run || !name->epochs.last || sample->time <= name->read;
}

enum app_lookup app_names_find(struct app_names *names, const struct app_frame *frame,
                               const struct app_moment *sample,
                               const struct app_function **function)
{
    struct app_name *name = map_get_pointer(&names->known, frame->fingerprint, 0);
    if (!name && app_cache_is_full(names->cache))
        return APP_UNREADABLE;
    if (!name) {
        map_put_pointer(&names->known, frame->fingerprint, 0, name = NEW(struct app_name));
        app_cache_charge(names->cache, bytes_of_name);
        *name = (struct app_name){.failure = APP_UNREADABLE, .answered = INT64_MIN};
    }
    name->last_use = sample->time;
    if (was_there(name, sample)) {
        *function = &name->function;
        return APP_FOUND;
    }
    if (name->failure != APP_AWAITED && sample->time > name->answered &&
        app_cache_want(names->cache, *frame))
        name->failure = APP_AWAITED;
    return name->failure;
}

static uint32_t line_at(const struct app_function *function, uint32_t position)
{
    if (function->module->kind != MODULE_APP_FUNCTION)
        return 0;
    if (!function->lines.len)
        return MIN(position, INT32_MAX);
    size_t begun = vec_count_while(&function->lines, row, row->position <= position);
    return begun ? function->lines.at[begun - 1].line : 0;
}

struct code_address app_names_locate(const struct app_names *names, enum app_lookup lookup,
                                     const struct app_function *function, uint32_t position)
{
    if (lookup == APP_FOUND)
        return (struct code_address){function->module, line_at(function, position)};
    return (struct code_address){
        app_functions_get(names->cache->functions, names->cache->language, "",
                          lookup == APP_FREED ? "[freed code]" : "[unreadable code]"),
        0};
}

static const char *read_name(struct cursor *reply)
{
    const char *name = cursor_string(reply);
    reply->failed |= strlen(name) > INSPECT_MAX_NAME;
    return name;
}

static bool is_same(const struct app_function *known, const struct app_function *read)
{
    return known->module && known->start == read->start && known->end == read->end &&
           strcmp(known->module->name, read->module->name) == 0 &&
           strcmp(known->module->path, read->module->path) == 0;
}

/* False if it is not kept. */
static bool take_function(struct app_names *names, struct app_name *name,
                          const struct app_moment *read, struct cursor *reply)
{
    const char *function_name = read_name(reply), *file = read_name(reply);
    bool is_hidden = cursor_u8(reply);
    struct app_function function = {.start = cursor_u64(reply)};
    function.end = cursor_u64(reply);
    size_t count = cursor_u32(reply), size = count * sizeof(struct app_line);
    const void *lines = cursor_take(reply, count <= APP_MAX_LINES ? size : UINT64_MAX);
    if (!name || reply->failed || app_cache_is_full(names->cache))
        return false;
    struct app_cache *cache = names->cache;
    function_name = *function_name ? function_name : "[no name]";
    function.module = module_ref(
        is_hidden ? app_functions_get_stub(cache->functions, cache->language, function_name)
                  : app_functions_get(cache->functions, cache->language, file, function_name));
    function.lines.len = function.lines.cap = count;
    function.lines.at = count ? mem_copy(lines, size) : NULL;

    struct epoch_range epochs = read->epochs[EPOCH_OF_FUNCTIONS];
    name->epochs.first = is_same(&name->function, &function) ? name->epochs.first : epochs.first;
    name->has_run &= name->epochs.last == epochs.last && is_same(&name->function, &function);
    name->epochs.last = epochs.last;
    name->read = read->time;
    drop_function(names, name);
    name->function = function;
    name->bytes = BYTES_OF_MODULE + strlen(file) + strlen(function_name) + size;
    app_cache_charge(cache, name->bytes);
    return true;
}

void app_names_take(struct app_names *names, const struct app_frame *frame,
                    const struct app_moment *read, struct cursor *reply)
{
    struct app_name *name = map_get_pointer(&names->known, frame->fingerprint, 0);
    uint8_t result = cursor_u8(reply);
    bool is_named = result == APP_CODE_NAMED && take_function(names, name, read, reply);
    if (!name)
        return;
    /* One that was named still fails for the samples that its epochs leave out. */
    name->failure = is_named || result == APP_CODE_FREED ? APP_FREED : APP_UNREADABLE;
    name->answered = is_named ? read->time : clock_monotonic();
}
