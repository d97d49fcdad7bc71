#include "pipeline/interpreters.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"
#include "pipeline/app_names.h"
#include "runtime/runtime.h"

enum { MAX_NOTICES = 16 };

struct interpreter {
    struct module *module; /* a reference */
    uint64_t root;
    struct app_names *names;
    bool is_walked; /* the BPF program knows of it */
    bool is_wanting;
    bool lacks_names; /* in the sample at hand */
};

/* Tells, once for each file and `format`, why an interpreter's functions are missing. */
__attribute__((format(printf, 3, 4))) static void
tell(struct interpreters *interpreters, const struct module *module, const char *format, ...)
{
    const struct notifier *notifier = &interpreters->setting.notifier;
    if (map_get(&interpreters->told, module->serial, (uintptr_t)format) ||
        interpreters->told.count == MAX_NOTICES)
        return;
    map_put(&interpreters->told, module->serial, (uintptr_t)format, true);
    struct error notice;
    va_list arguments;
    va_start(arguments, format);
    error_set_va(&notice, 0, format, arguments);
    va_end(arguments);
    error_prefix(&notice, "the %s functions that %.300s runs are not shown: ",
                 runtime_by_number(runtime_of(module)->number)->title, module->path);
    notifier->tell(notifier->context, ERROR_TEXT(&notice));
}

static struct interpreter_place place_of(const struct interpreter *interpreter)
{
    const struct runtime_description *description = runtime_of(interpreter->module);
    return (struct interpreter_place){interpreter->root, description->number, description->layout};
}

static void begin_walking(struct interpreters *interpreters, struct image *image)
{
    struct interpreter *interpreter = image->interpreter;
    if (interpreter->is_walked || image->ended)
        return;
    if (!interpreters->setting.tracking->table->whole_machine)
        memory_inspectors_warm_up(&interpreters->setting.shared->memories);
    struct interpreter_place place = place_of(interpreter);
    interpreter->is_walked =
        capture_program_set_interpreter(interpreters->setting.program, image->pid, &place) == 0;
}

static void note_end(void *context, struct image *image)
{
    struct interpreters *interpreters = context;
    if (!image->interpreter || !image->interpreter->is_walked)
        return;
    capture_program_set_interpreter(interpreters->setting.program, image->pid, NULL);
    image->interpreter->is_walked = false;
}

static void note_free(void *context, struct image *image)
{
    struct interpreters *interpreters = context;
    AUTO_FREE struct interpreter *interpreter = TAKE(image->interpreter);
    if (!interpreter)
        return;
    if (interpreter->is_wanting)
        vec_remove(&interpreters->wanting, image);
    app_names_free(interpreter->names);
    module_unref(interpreter->module);
}

static void adopt(struct interpreters *interpreters, struct image *image, struct module *module,
                  uint64_t root)
{
    module_ref(module);
    note_free(interpreters, image);
    image->interpreter = NEW(struct interpreter);
    *image->interpreter = (struct interpreter){module, root};
    /* Of others, only once a sample shows that one of their threads has such a name. */
    if (text_matches(interpreters->setting.only, image->comm))
        begin_walking(interpreters, image);
}

static void note_fork(void *context, struct image *child, const struct image *parent)
{
    if (parent->interpreter)
        adopt(context, child, parent->interpreter->module, parent->interpreter->root);
}

/* The first interpreter of a process counts, unless that very one is loaded anew. */
static void consider(struct interpreters *interpreters, struct image *image,
                     const struct mapping *mapping, bool is_new)
{
    const struct runtime_description *description = runtime_of(mapping->module);
    const struct interpreter *known = image->interpreter;
    if (!description || *description->problem || interpreters->setting.hindrance ||
        description->code_offset - mapping->offset >= mapping->end - mapping->start)
        return;
    uint64_t root = mapping->start + (description->code_offset - mapping->offset) +
                    (uint64_t)description->root_distance;
    if (!known ||
        (is_new && root != known->root && strcmp(known->module->path, mapping->module->path) == 0))
        adopt(interpreters, image, mapping->module, root);
}

static void note_mapping(void *context, struct image *image, const struct mapping *mapping)
{
    struct interpreters *interpreters = context;
    if (!interpreters->setting.hindrance && runtime_finder_should_ask(mapping->module) &&
        runtime_is_likely(mapping->module->path))
        runtime_finder_ask(&interpreters->setting.shared->runtimes, interpreters->client,
                           mapping->module);
    consider(interpreters, image, mapping, true);
}

void interpreters_look_again(struct interpreters *interpreters)
{
    if (!interpreters->setting.shared)
        return;
    map_each(slot, &interpreters->setting.tracking->table->images) {
        struct image *image = slot->pointer;
        struct mappings mappings = space_mappings(&image->space);
        vec_each(mapping, &mappings)
            consider(interpreters, image, mapping, false);
    }
}

void interpreters_open(struct interpreters *interpreters, struct interpreters_setting setting)
{
    static const struct table_watcher watcher = {note_mapping, note_fork, note_end, note_free};
    *interpreters = (struct interpreters){setting, clock_monotonic()};
    setting.tracking->table->watcher = &watcher;
    setting.tracking->table->watcher_context = interpreters;
}

void interpreters_release(struct interpreters *interpreters)
{
    vec_free(&interpreters->wanting);
    map_free(&interpreters->told);
}

static struct code_address collecting(const struct interpreters *interpreters,
                                      const struct interpreter *interpreter)
{
    return (struct code_address){app_functions_get(&interpreters->setting.shared->functions,
                                                   interpreter->module->language, "",
                                                   "[garbage collection]"),
                                 0};
}

/* The BPF program may have gone by what the process ran before an exec. */
static bool has_frames_of(const struct sample *sample, const struct interpreter *interpreter)
{
    return interpreter && sample->interpreter_root == interpreter->root &&
           sample->user_abi == USER_64 && !sample->in_guest;
}

bool interpreters_name(struct interpreters *interpreters, struct image *image,
                       const struct sample *sample)
{
    struct interpreter *interpreter = image->interpreter;
    if (!has_frames_of(sample, interpreter))
        return true;
    struct collector_shared *shared = interpreters->setting.shared;
    if (!interpreter->names) {
        struct interpreter_place place = place_of(interpreter);
        interpreter->names = app_names_new(&shared->functions, &place);
    }
    bool is_awaited = interpreter->lacks_names = false;
    shared->interleaving.steps.len = 0;
    struct app_frame frame;
    for (struct cursor in = sample->app_frames; in.left;) {
        cursor_copy(&in, &frame, sizeof(frame));
        struct app_step step = {frame.kind, .stack_address = frame.code};
        if (frame.kind == APP_CODE) {
            enum app_lookup lookup =
                app_names_find(interpreter->names, &frame, sample->time, &step.at);
            is_awaited |= lookup == APP_NAME_AWAITED;
            interpreter->lacks_names |= lookup != APP_NAME_FOUND;
        } else if (frame.kind == APP_COLLECTING) {
            step = (struct app_step){APP_CODE, .at = collecting(interpreters, interpreter)};
        }
        vec_add(&shared->interleaving.steps, step);
    }
    if (is_awaited && !interpreter->is_wanting) {
        vec_add(&interpreters->wanting, image);
        interpreter->is_wanting = true;
    }
    return !is_awaited;
}

void interpreters_note_trace(struct interpreters *interpreters, struct image *image,
                             const struct trace *trace)
{
    if (!interpreters->setting.shared)
        return;
    for (size_t i = 0; i < trace->count; i++)
        if (runtime_finder_should_ask(trace->frames[i].module))
            runtime_finder_ask(&interpreters->setting.shared->runtimes, interpreters->client,
                               trace->frames[i].module);
    if (image->interpreter)
        begin_walking(interpreters, image);
}

/* Returns whether the trace goes through an interpreter whose frames it should have had. */
static bool explain_missing(struct interpreters *interpreters, const struct image *image,
                            const struct sample *sample, const struct trace *trace)
{
    const struct interpreter *own = image->interpreter;
    const struct module *walked = has_frames_of(sample, own) ? own->module : NULL, *module = NULL;
    for (size_t i = 0; i < trace->count && !module; i++)
        if (trace->frames[i].module != walked && runtime_of(trace->frames[i].module))
            module = trace->frames[i].module;
    if (!module)
        return false;
    if (interpreters->setting.hindrance)
        tell(interpreters, module, "%s", interpreters->setting.hindrance);
    else if (*runtime_of(module)->problem)
        tell(interpreters, module,
             "%s" CURE "use a build that pmcd's runtimes.md lists, or a later pmcd",
             runtime_of(module)->problem);
    else if (own && own->module != module)
        tell(interpreters, module,
             "its process has another interpreter, and only the first is read" CURE
             "give each a process of its own");
    else
        return true;
    return false;
}

void interpreters_add_frames(struct interpreters *interpreters, struct image *image,
                             const struct sample *sample, struct trace *trace,
                             struct losses *losses, int64_t time_ns)
{
    if (!interpreters->setting.shared)
        return;
    if (sample->top_is_guessed && trace->cut == CUT_STACK_COPY)
        capture_program_guess_more(interpreters->setting.program, sample->pid,
                                   sample->user.stack.size);
    if (explain_missing(interpreters, image, sample, trace))
        losses_add(losses, LOSS_RUNTIME_UNKNOWN, 1, time_ns);
    const struct interpreter *interpreter = image->interpreter;
    if (!has_frames_of(sample, interpreter))
        return;
    if (interpreter->lacks_names)
        losses_add(losses, LOSS_CODE_UNREADABLE, 1, time_ns);
    struct interleaving *interleaving = &interpreters->setting.shared->interleaving;
    interleaving->cut = sample->app_cut;
    interleaving->runtime = interpreter->module;
    interleaving->may_be_on_fiber = sample->top_is_guessed;
    interleaving->sp = sample->user.stack.base;
    if (runtime_of(interpreter->module)->collectors->end)
        interleaving->collecting = collecting(interpreters, interpreter);
    interleave(interleaving, trace);
}

static void ask_about(struct interpreters *interpreters, struct image *image)
{
    const struct track_context *tracking = interpreters->setting.tracking;
    uint32_t tid = table_live_tid(tracking->table, image);
    struct proc_owner owner = {0};
    AUTO_CLOSE int fd = image->ended ? -ESRCH : procfs_open_memory(tracking->proc, tid, &owner);
    struct proc_stat stat;
    if ((fd == -EACCES || fd == -EPERM) && procfs_stat(tracking->proc, tid, &stat) == 0 &&
        !stat.dead)
        tell(interpreters, image->interpreter->module,
             "its memory may not be read" CURE
             "give pmcd CAP_SYS_PTRACE, with kernel.yama.ptrace_scope at 2 or less");
    if (fd >= 0 && !track_may_see(tracking, tid))
        scope_close(&fd);
    app_names_ask(image->interpreter->names, &interpreters->setting.shared->memories, take_fd(&fd),
                  owner);
}

void interpreters_ask(struct interpreters *interpreters)
{
    size_t kept = 0;
    vec_each(image, &interpreters->wanting) {
        struct interpreter *interpreter = (*image)->interpreter;
        if (app_names_has_question(interpreter->names))
            ask_about(interpreters, *image);
        interpreter->is_wanting = app_names_is_busy(interpreter->names);
        if (interpreter->is_wanting)
            interpreters->wanting.at[kept++] = *image;
    }
    interpreters->wanting.len = kept;
}
