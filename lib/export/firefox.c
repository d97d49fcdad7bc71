/*
 * Firefox Profiler's processed format, which has each table as an object of columns. Its readers
 * upgrade older versions, and this one still gives each thread tables of its own.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "export/export.h"
#include "export/threads.h"
#include "wire/describe.h"
#include "json/reply.h"

enum { PROCESSED_VERSION = 47, GECKO_VERSION = 27 };
enum category { CATEGORY_OTHER, CATEGORY_NATIVE, CATEGORY_KERNEL, CATEGORY_APPLICATION };
#define CATEGORY(name, colour) \
    "{\"name\":\"" name "\",\"color\":\"" colour "\",\"subcategories\":[\"Other\"]}"
#define CATEGORIES                                                                              \
    CATEGORY("Other", "grey")                                                                   \
    "," CATEGORY("Native", "blue") "," CATEGORY("Kernel", "orange") "," CATEGORY("Application", \
                                                                                 "yellow")

typedef VEC(int64_t) column; /* -1 stands for null */

/* A function has one frame, of the same number. */
struct tables {
    struct export *export;
    struct intern strings;
    struct map function_numbers, stack_numbers, stacks_of_leaves; /* each + 1 */
    column names, files, categories;                              /* by function */
    column frames, prefixes, stack_categories;                    /* by stack */
    column stacks;                                                /* by sample */
    id_list path;
};

static void tables_release(struct tables *tables)
{
    column *columns[] = {&tables->names,  &tables->files,    &tables->categories,
                         &tables->frames, &tables->prefixes, &tables->stack_categories,
                         &tables->stacks};
    for (size_t i = 0; i < LENGTH(columns); i++)
        vec_free(columns[i]);
    intern_free(&tables->strings);
    map_free(&tables->function_numbers);
    map_free(&tables->stack_numbers);
    map_free(&tables->stacks_of_leaves);
    vec_free(&tables->path);
}

/* NULL is the mark of a cut stack. */
static int64_t find_function(struct tables *tables, const struct location *location)
{
    const struct profile *profile = tables->export->profile;
    uint32_t name = location ? location->function : 0, module = location ? location->module : 0;
    if (!map_get(&tables->function_numbers, name, module)) {
        vec_add(&tables->names, intern_text(&tables->strings, location ? profile_text(profile, name)
                                                                       : "[truncated]") -
                                    1);
        vec_add(&tables->files,
                module ? (int64_t)intern_text(&tables->strings, profile_text(profile, module)) - 1
                       : -1);
        vec_add(&tables->categories, !location             ? CATEGORY_OTHER
                                     : location->in_kernel ? CATEGORY_KERNEL
                                     : location->language  ? CATEGORY_APPLICATION
                                                           : CATEGORY_NATIVE);
        map_put(&tables->function_numbers, name, module, tables->names.len);
    }
    return (int64_t)map_get(&tables->function_numbers, name, module) - 1;
}

static int64_t find_stack(struct tables *tables, int64_t prefix, const struct location *location)
{
    int64_t frame = find_function(tables, location);
    if (!map_get(&tables->stack_numbers, prefix, frame)) {
        vec_add(&tables->frames, frame);
        vec_add(&tables->prefixes, prefix);
        vec_add(&tables->stack_categories, tables->categories.at[frame]);
        map_put(&tables->stack_numbers, prefix, frame, tables->frames.len);
    }
    return (int64_t)map_get(&tables->stack_numbers, prefix, frame) - 1;
}

static void add_sample(struct tables *tables, const struct entry *entry)
{
    const struct profile *profile = tables->export->profile;
    int64_t stack = (int64_t)map_get(&tables->stacks_of_leaves, entry->node, !entry->cut) - 1;
    if (stack < 0) {
        stack = entry->cut ? find_stack(tables, -1, NULL) : -1;
        for (uint32_t node = entry->node; node; node = profile->nodes.at[node].parent)
            vec_add(&tables->path, node);
        while (tables->path.len)
            stack = find_stack(tables, stack,
                               profile_location(profile, tables->path.at[--tables->path.len]));
        map_put(&tables->stacks_of_leaves, entry->node, !entry->cut, stack + 1);
    }
    vec_add(&tables->stacks, stack);
}

/* Writes ,"KEY":[...] with so many values, for each of which it runs the statement. */
#define ADD_COLUMN(export, key, count, ...)                      \
    do {                                                         \
        buffer_printf(&(export)->pending, ",\"%s\":[", key);     \
        for (size_t row = 0; row < (count); row++) {             \
            buffer_add_text(&(export)->pending, row ? "," : ""); \
            __VA_ARGS__;                                         \
            TRY(export_flush(export));                           \
        }                                                        \
        buffer_add_text(&(export)->pending, "]");                \
    } while (0)

static int add_numbers(struct export *export, const char *key, const column *values)
{
    ADD_COLUMN(export, key, values->len,
               buffer_printf(&export->pending, values->at[row] < 0 ? "null" : "%" PRId64,
                             values->at[row]));
    return 0;
}

/* `keys` has a space between them. */
static int add_constants(struct export *export, const char *keys, const char *value, size_t count)
{
    AUTO_FREE char *copy = mem_strdup(keys);
    for (char *rest = copy, *key; (key = strsep(&rest, " "));)
        ADD_COLUMN(export, key, count, buffer_add_text(&export->pending, value));
    return 0;
}

/* Ends the table before. */
static void begin_table(struct export *export, const char *name, size_t length)
{
    buffer_printf(&export->pending, "},\"%s\":{\"length\":%zu", name, length);
}

static void add_milliseconds(struct buffer *out, uint64_t ns)
{
    buffer_printf(out, "%" PRIu64 ".%06" PRIu64, ns / (uint64_t)MILLISECOND,
                  ns % (uint64_t)MILLISECOND);
}

static int write_samples(struct tables *tables, const struct export_thread *thread)
{
    struct export *export = tables->export;
    struct buffer *out = &export->pending;
    const struct entry *const *entries = thread->entries.at;
    bool weighs_time = export_weighs_time(export->profile);
    begin_table(export, "samples", thread->entries.len);
    buffer_printf(out, ",\"weightType\":\"%s\"", weighs_time ? "tracing-ms" : "samples");
    TRY(add_numbers(export, "stack", &tables->stacks));
    int64_t time = 0; /* which must not go back */
    ADD_COLUMN(export, "time", thread->entries.len, {
        time = MAX(time, export_start_of(export->profile, entries[row]));
        add_milliseconds(out, time);
    });
    ADD_COLUMN(export, "weight", thread->entries.len,
               weighs_time ? add_milliseconds(out, entries[row]->weight)
                           : buffer_printf(out, "%" PRIu64, entries[row]->weight));
    return 0;
}

static int write_code(struct tables *tables)
{
    struct export *export = tables->export;
    size_t functions = tables->names.len;
    begin_table(export, "stackTable", tables->frames.len);
    TRY(add_numbers(export, "frame", &tables->frames));
    TRY(add_numbers(export, "prefix", &tables->prefixes));
    TRY(add_numbers(export, "category", &tables->stack_categories));
    TRY(add_constants(export, "subcategory", "0", tables->frames.len));

    begin_table(export, "frameTable", functions);
    ADD_COLUMN(export, "func", functions, buffer_printf(&export->pending, "%zu", row));
    TRY(add_numbers(export, "category", &tables->categories));
    TRY(add_constants(export, "address", "-1", functions));
    TRY(add_constants(export, "inlineDepth subcategory innerWindowID", "0", functions));
    TRY(add_constants(export, "nativeSymbol implementation line column", "null", functions));

    begin_table(export, "funcTable", functions);
    TRY(add_numbers(export, "name", &tables->names));
    TRY(add_numbers(export, "fileName", &tables->files));
    /* Its view of JavaScript alone is then one of the application's functions. */
    ADD_COLUMN(export, "isJS", functions,
               buffer_add_text(&export->pending, tables->categories.at[row] == CATEGORY_APPLICATION
                                                     ? "true"
                                                     : "false"));
    TRY(add_constants(export, "relevantForJS", "false", functions));
    TRY(add_constants(export, "resource", "-1", functions));
    return add_constants(export, "lineNumber columnNumber", "null", functions);
}

static int write_thread(struct export *export, const struct export_thread *thread)
{
    const struct profile *profile = export->profile;
    struct buffer *out = &export->pending;
    CLEANUP(tables_release) struct tables tables = {export};
    vec_each(entry, &thread->entries)
        add_sample(&tables, *entry);

    buffer_add_text(out, "{\"name\":");
    json_add_text(out, profile_text(profile, thread->task->comm));
    buffer_add_text(out, ",\"processName\":");
    json_add_text(out, profile_text(profile, thread->process->comm));
    AUTO_FREE char *pid = mem_printf("%s%s%d", profile_text(profile, thread->process->host),
                                     thread->process->host ? " " : "", thread->process->pid);
    buffer_add_text(out, ",\"pid\":");
    json_add_text(out, pid);
    buffer_printf(out,
                  ",\"tid\":%d,\"isMainThread\":%s,\"processType\":\"default\",\"pausedRanges\":[],"
                  "\"processStartupTime\":0,\"processShutdownTime\":null,\"registerTime\":0,"
                  "\"unregisterTime\":null",
                  thread->task->tid, thread->task->tid == thread->process->pid ? "true" : "false");
    ADD_COLUMN(export, "stringArray", tables.strings.items.len,
               json_add_text(out, intern_get(&tables.strings, row + 1)));
    buffer_add_text(out, ",\"markers\":{\"length\":0");
    TRY(add_constants(export, "data name startTime endTime phase category", "", 0));
    begin_table(export, "resourceTable", 0);
    TRY(add_constants(export, "lib name host type", "", 0));
    begin_table(export, "nativeSymbols", 0);
    TRY(add_constants(export, "libIndex address name functionSize", "", 0));
    TRY(write_samples(&tables, thread));
    TRY(write_code(&tables));
    buffer_add_text(out, "}}");
    return 0;
}

int firefox_write(struct export *export)
{
    const struct profile *profile = export->profile;
    const Pmcd__Summary *summary = &profile->summary;
    struct buffer *out = &export->pending;
    CLEANUP(export_threads_release) export_thread_list threads = export_threads_of(profile);
    AUTO_FREE char *title = describe_totals(summary);
    buffer_printf(
        out,
        "{\"meta\":{\"preprocessedProfileVersion\":%d,\"version\":%d,\"processType\":0,"
        "\"stackwalk\":1,\"symbolicated\":true,\"markerSchema\":[],\"categories\":[" CATEGORIES
        "],\"product\":",
        PROCESSED_VERSION, GECKO_VERSION);
    json_add_text(out, title);
    buffer_add_text(out, ",\"startTime\":");
    add_milliseconds(out, summary->since_ns);
    buffer_add_text(out, ",\"interval\":");
    add_milliseconds(out, export_weighs_time(profile) && summary->period ? summary->period
                                                                         : (uint64_t)MILLISECOND);
    buffer_add_text(out, "},\"libs\":[],\"pages\":[]");
    ADD_COLUMN(export, "threads", threads.len, TRY(write_thread(export, &threads.at[row])));
    buffer_add_text(out, "}\n");
    return 0;
}
