#include "track/mappings.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/time_share.h"
#include "system/module_file.h"

static const int64_t search_pause = 250 * MILLISECOND;
static const struct time_share retry_share = {.one_in = 20, .burst = 100 * MILLISECOND};

static bool is_anonymous(const struct map_record *record)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (text_starts(record->path, prefixes[i]))
            return true;
    return record->path[0] != '/';
}

static struct module *generated_code(const struct track_context *context, struct image *image,
                                     struct mapper mapper)
{
    if (!image->generated)
        image->generated = catalog_generated(context->catalog, image->pid, mapper,
                                             image->born + context->table->wall_offset);
    return module_ref(image->generated);
}

/* By its device, since a process can give any file such a path. */
static bool is_memfd(const struct module *file)
{
    static dev_t device;
    struct stat status;
    AUTO_CLOSE int own = device ? -1 : memfd_create("probe", MFD_CLOEXEC);
    device = own >= 0 && fstat(own, &status) == 0 ? status.st_dev : device;
    return device && file->file.server == device;
}

/* A JIT that may not write where it executes maps a file twice. Loaders map theirs privately. */
static bool holds_generated_code(const struct map_record *record, const struct module *file)
{
    bool is_in_memory = text_starts(record->path, "/memfd:") && is_memfd(file);
    if (!module_has_file(file) || (file->file.server && !is_in_memory))
        return record->is_shared;
    return (record->is_shared || is_in_memory) && !module_file_is_elf(file);
}

/* A process maps its jitdump as code, only so that profilers hear of it. */
static void note_jitdump(const struct track_context *context, struct image *image,
                         const struct map_record *record, struct mapper mapper)
{
    if (!text_matches("jit-*.dump*", text_basename(record->path)))
        return;
    CLEANUP(module_unrefp) struct module *code = generated_code(context, image, mapper);
    mapper.unix_ns = 0; /* it is written after it has been mapped */
    CLEANUP(module_unrefp) struct module *dump = catalog_file(context->catalog, record, mapper);
    char name[32];
    snprintf(name, sizeof(name), "jit-%u.dump", code->generated.map_pid ?: image->pid);
    if (module_has_file(dump) && !code->generated.dump &&
        text_starts(text_basename(record->path), name))
        code->generated.dump = TAKE(dump);
}

static struct module *find_module(const struct track_context *context, struct image *image,
                                  const struct map_record *record, struct mapper mapper)
{
    /* A 32-bit process has a vdso of its own, of which we have no copy. */
    if (strcmp(record->path, "[vdso]") == 0)
        return record->start > UINT32_MAX ? catalog_vdso(context->catalog)
                                          : module_new(MODULE_VDSO, record->path, -1);
    if (is_anonymous(record))
        return generated_code(context, image, mapper);
    note_jitdump(context, image, record, mapper);
    CLEANUP(module_unrefp) struct module *file = catalog_file(context->catalog, record, mapper);
    return holds_generated_code(record, file) ? generated_code(context, image, mapper) : TAKE(file);
}

void mappings_add(struct track_context *context, struct image *image, uint32_t tid,
                  struct map_record *record, int64_t time, bool is_new)
{
    if (record->start > INT64_MAX) /* the vsyscall page, which is never executed */
        return;
    procfs_trim_path(context->proc, tid, record->path);
    struct mapper mapper = {tid, image->parent_pid, is_new ? time + context->table->wall_offset : 0,
                            context->viewer, is_new ? time : 0};
    CLEANUP(module_unrefp) struct module *module = find_module(context, image, record, mapper);
    /* exec maps the program before its loader. */
    if (is_new && !image->exe && module->kind == MODULE_FILE &&
        !space_mappings(&image->space).len) {
        image->exe = mem_strdup(record->path);
        table_touch(context->table, image);
    }
    table_map(context->table, image,
              (struct mapping){.start = record->start,
                               .end = record->end,
                               .offset = module->kind == MODULE_GENERATED ? record->start
                                                                          : record->offset,
                               .since = time,
                               .module = module});
}

void mappings_inherit(struct track_context *context, struct image *child, struct image *parent)
{
    table_inherit(context->table, child, parent);
    /* From here on each generates code of its own at the same addresses, into a map of its own. */
    struct mapper mapper = {.tid = child->pid, .viewer = context->viewer};
    if (child->space.inherited->has_generated_code)
        space_own_generated_code(&child->space, generated_code(context, child, mapper));
}

/* A rename changes the path but not the file. */
bool mappings_show_exec(const struct track_context *context, const struct image *image)
{
    uint32_t tid = table_live_tid(context->table, image);
    AUTO_FREE char *exe = procfs_exe(context->proc, tid), *link = mem_printf("%u/exe", tid);
    if (!exe || !image->exe || strcmp(exe, image->exe) == 0)
        return false;
    struct mappings mappings = space_mappings(&image->space);
    vec_each(mapping, &mappings)
        if (strcmp(mapping->module->path, image->exe) == 0)
            return !catalog_is_same_file(mapping->module, context->proc, link);
    return true;
}

/* Adds those that overlap the addresses from `first` to `last`. */
static void read_maps(struct track_context *context, struct image *image, int64_t since,
                      uint64_t first, uint64_t last)
{
    uint32_t tid = table_live_tid(context->table, image);
    AUTO_BUFFER text = {0};
    if ((!context->ignores_code && procfs_read(context->proc, tid, "maps", &text) < 0) ||
        mappings_show_exec(context, image) || !track_may_see(context, tid))
        return;
    if (!image->exe) {
        image->exe = procfs_exe(context->proc, tid);
        table_touch(context->table, image);
    }
    struct map_record record;
    for (struct cursor in = cursor_over(text.at, text.len); procfs_next_code(&in, &record);) {
        if (record.end > first && record.start <= last) {
            procfs_confirm_path(context->proc, tid, &record);
            mappings_add(context, image, tid, &record, MAX(since, image->started), false);
        }
        free(record.path);
    }
}

void mappings_read(struct track_context *context, struct image *image, int64_t since)
{
    read_maps(context, image, since, 0, UINT64_MAX);
}

bool mappings_search(struct track_context *context, struct image *image, uint64_t address,
                     int64_t time)
{
    int64_t now = clock_monotonic();
    /* Where something has been mapped since, /proc no longer shows what ran. */
    if (image->ended || now < image->next_search || space_find(&image->space, address, now))
        return false;
    image->next_search = now + search_pause;
    read_maps(context, image, time, address, address);
    return space_find(&image->space, address, time);
}

static struct module *open_again(struct track_context *context, struct image *image,
                                 const struct map_record *record, const struct mapping *mapping)
{
    /* Its time makes the catalog refuse a file that has been written since it was mapped. */
    struct mapper mapper = {table_live_tid(context->table, image), image->parent_pid,
                            mapping->since + context->table->wall_offset, context->viewer};
    if (mapping->module->kind == MODULE_VDSO)
        return record->start > UINT32_MAX ? catalog_vdso(context->catalog) : NULL;
    if (mapping->module->kind == MODULE_FILE)
        return strcmp(record->path, mapping->module->path) == 0
                   ? catalog_file(context->catalog, record, mapper)
                   : NULL;
    if (image->generated && !catalog_has_missed(image->generated))
        return module_ref(image->generated);
    struct module *module = catalog_generated(context->catalog, image->pid, mapper,
                                              image->born + context->table->wall_offset);
    if (!catalog_has_missed(module)) {
        module_unref(image->generated);
        image->generated = module_ref(module);
    }
    return module;
}

static bool replace_missed(struct track_context *context, struct image *image,
                           struct module *missed, int64_t now)
{
    uint32_t tid = table_live_tid(context->table, image);
    AUTO_BUFFER text = {0};
    if (procfs_read(context->proc, tid, "maps", &text) < 0 || mappings_show_exec(context, image) ||
        !track_may_see(context, tid))
        return false;
    CLEANUP(module_unrefp) struct module *held = module_ref(missed);
    bool is_replaced = false;
    struct map_record record;
    for (struct cursor in = cursor_over(text.at, text.len); procfs_next_code(&in, &record);) {
        const struct mapping *known = space_find(&image->space, record.start, now);
        if (known && known->module == held) {
            procfs_confirm_path(context->proc, tid, &record);
            procfs_trim_path(context->proc, tid, record.path);
            CLEANUP(module_unrefp)
            struct module *module = open_again(context, image, &record, known);
            struct mapping mapping = *known;
            mapping.module = module;
            mapping.is_published = mapping.is_inherited; /* it was published without a build ID */
            is_replaced |=
                module && !catalog_has_missed(module) && space_map(&image->space, mapping);
        }
        free(record.path);
    }
    if (is_replaced && image->publishes_mappings)
        table_touch(context->table, image);
    return is_replaced;
}

bool mappings_retry(struct track_context *context, struct image *image, struct module *missed)
{
    /* No inspector is asked for such a module's rules, so that pause is free for this. */
    if (image->ended || backoff_is_pausing(&missed->rules_backoff))
        return false;
    /* A process can have thousands of them, and each try reads all its mappings. */
    int64_t now = clock_monotonic();
    if (!time_share_allows(retry_share, context->retries_paid_until, now))
        return false;
    backoff_fail(&missed->rules_backoff, now, now);
    bool is_replaced = replace_missed(context, image, missed, now);
    context->retries_paid_until =
        time_share_spend(retry_share, context->retries_paid_until, now, clock_monotonic());
    return is_replaced;
}
