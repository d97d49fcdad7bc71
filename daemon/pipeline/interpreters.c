#include "pipeline/interpreters.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"
#include "runtime/runtime.h"

enum { MAX_NOTICES = 16 };
/*
 * What is new in the last pass before a process ends is lost, so passes are frequent while many
 * samples have new code: each buys some time of that. Without BPF they always are, since only a
 * prompt look then tells what a sample ran.
 */
static const int64_t hurried_pass = 25 * MILLISECOND, hurry_for_sample = 6 * MILLISECOND,
                     longest_hurry = 200 * MILLISECOND, hurry_without_bpf = SECOND;

struct interpreter {
    struct module *module; /* a reference */
    uint64_t root;
    struct app_process *process; /* NULL until it is needed */
    bool is_walked;              /* the BPF program knows of it */
    bool is_wanting;
    bool lacks_names; /* in the sample at hand */
};

static const struct runtime *runtime_in(const struct module *module)
{
    return runtime_by_number(runtime_of(module)->number);
}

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
    error_prefix(&notice,
                 "the %s functions that %.300s runs are not shown: ", runtime_in(module)->title,
                 module->path);
    notifier->tell(notifier->context, ERROR_TEXT(&notice));
}

static struct interpreter_place place_of(const struct interpreter *interpreter)
{
    const struct runtime_description *description = runtime_of(interpreter->module);
    return (struct interpreter_place){interpreter->root, description->number, description->layout};
}

static const char *hindrance_of(const struct interpreters *interpreters,
                                const struct module *module)
{
    return runtime_in(module)->step ? interpreters->setting.hindrance
                                    : interpreters->setting.hindrance_of_interpreted;
}

static struct app_process *process_of(const struct interpreters *interpreters,
                                      struct interpreter *interpreter)
{
    if (!interpreter->process) {
        struct interpreter_place place = place_of(interpreter);
        interpreter->process = app_process_new(&interpreters->setting.shared->functions, &place);
    }
    return interpreter->process;
}

static void note_wants(struct interpreters *interpreters, struct image *image)
{
    struct interpreter *interpreter = image->interpreter;
    if (interpreter->is_wanting || !interpreter->process ||
        !app_process_is_busy(interpreter->process))
        return;
    vec_add(&interpreters->wanting, image);
    interpreter->is_wanting = true;
}

static void hurry(struct interpreters *interpreters, int64_t until)
{
    interpreters->hurries_until = MAX(interpreters->hurries_until, until);
}

int64_t interpreters_next_pass(const struct interpreters *interpreters, int64_t time)
{
    return time + hurried_pass < interpreters->hurries_until ? time + hurried_pass : 0;
}

static void begin_walking(struct interpreters *interpreters, struct image *image)
{
    struct interpreter *interpreter = image->interpreter;
    if (interpreter->is_walked || image->ended)
        return;
    if (!interpreters->setting.tracking->table->whole_machine)
        memory_inspectors_warm_up(&interpreters->setting.shared->memories);
    struct capture_program *program = interpreters->setting.program;
    struct interpreter_place place = place_of(interpreter);
    interpreter->is_walked =
        !program || capture_program_set_interpreter(program, image->pid, &place) == 0;
    const struct runtime *runtime = runtime_in(interpreter->module);
    if (runtime->step && !interpreters->setting.tracking->table->whole_machine)
        hurry(interpreters, clock_monotonic() + longest_hurry);
    if (runtime->read_status && !program) {
        app_process_want_epochs(process_of(interpreters, interpreter));
        note_wants(interpreters, image);
    }
}

static void note_end(void *context, struct image *image)
{
    struct interpreters *interpreters = context;
    if (!image->interpreter || !image->interpreter->is_walked)
        return;
    if (interpreters->setting.program)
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
    interpreters->helper = NULL;
    app_process_free(interpreter->process);
    module_unref(interpreter->module);
}

static void adopt(struct interpreters *interpreters, struct image *image, struct module *module,
                  uint64_t root)
{
    module_ref(module);
    note_free(interpreters, image);
    image->interpreter = NEW(struct interpreter);
    *image->interpreter = (struct interpreter){module, root};
    /* Of others, only once a sample shows that one of their threads is measured. */
    if (text_matches(interpreters->setting.only, image->comm) &&
        table_covers_user(interpreters->setting.tracking->table, image))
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
    if (!description || *description->problem || hindrance_of(interpreters, mapping->module) ||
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

void interpreters_look_at_program(struct interpreters *interpreters, const struct image *image)
{
    struct mappings mappings = space_mappings(&image->space);
    vec_each(mapping, &mappings)
        if (!interpreters->setting.hindrance && runtime_finder_should_ask(mapping->module) &&
            text_equal(mapping->module->path, image->exe))
            runtime_finder_ask(&interpreters->setting.shared->runtimes, interpreters->client,
                               mapping->module);
}

bool interpreters_are_known(const struct interpreters *interpreters)
{
    const struct runtime_finder *finder = &interpreters->setting.shared->runtimes;
    return !finder->awaited && !finder->has_found_one;
}

struct interpreter_place interpreters_place(const struct image *image)
{
    return image->interpreter ? place_of(image->interpreter) : (struct interpreter_place){0};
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

static bool name_interpreted(struct interpreters *interpreters, struct interpreter *interpreter,
                             const struct sample *sample)
{
    struct interleaving *interleaving = &interpreters->setting.shared->interleaving;
    struct app_names *names = &interpreter->process->names;
    bool is_awaited = interpreter->lacks_names = false;
    interleaving->steps.len = 0;
    struct app_frame frame;
    for (struct cursor in = sample->app_frames; in.left;) {
        cursor_copy(&in, &frame, sizeof(frame));
        struct app_step step = {frame.kind, .stack_address = frame.code};
        if (frame.kind == APP_CODE) {
            const struct app_function *function = NULL;
            enum app_lookup lookup =
                app_names_find(names, &frame, &(struct app_moment){sample->time}, &function);
            step.at = app_names_locate(names, lookup, function, frame.position);
            is_awaited |= lookup == APP_AWAITED;
            interpreter->lacks_names |= lookup != APP_FOUND;
        } else if (frame.kind == APP_COLLECTING) {
            step = (struct app_step){APP_CODE, .at = collecting(interpreters, interpreter)};
        }
        vec_add(&interleaving->steps, step);
    }
    return !is_awaited;
}

static bool prepare_helper(struct interpreters *interpreters, const struct image *image,
                           const struct sample *sample)
{
    struct collector_shared *shared = interpreters->setting.shared;
    const struct interpreter *interpreter = image->interpreter;
    bool has_taken = has_frames_of(sample, interpreter);
    struct compiled_sample compiled = {
        interpreter->process,
        interpreter->module,
        &image->space,
        sample->time,
        has_taken ? sample->app_frames : (struct cursor){0},
        image->generated && jit_maps_has_map(&shared->jit, image->generated, sample->time)};
    enum app_lookup lookup = compiled_frames_begin(&shared->compiled, compiled);
    interpreters->helper = lookup == APP_FOUND ? &shared->compiled.helper : NULL;
    if (interpreters->helper && image->generated)
        image->generated->language = interpreter->module->language;
    if (!has_taken && app_process_can_be_read(interpreter->process, INT64_MIN))
        hurry(interpreters, sample->time + hurry_without_bpf);
    return lookup != APP_AWAITED;
}

bool interpreters_name(struct interpreters *interpreters, struct image *image,
                       const struct sample *sample)
{
    struct interpreter *interpreter = image->interpreter;
    interpreters->helper = NULL;
    bool compiles = interpreter && runtime_in(interpreter->module)->step;
    if (compiles ? sample->user_abi != USER_64 : !has_frames_of(sample, interpreter))
        return true;
    app_process_tidy(process_of(interpreters, interpreter), sample->time);
    return compiles ? prepare_helper(interpreters, image, sample)
                    : name_interpreted(interpreters, interpreter, sample);
}

bool interpreters_note_trace(struct interpreters *interpreters, struct image *image,
                             const struct trace *trace, bool is_first_try)
{
    struct collector_shared *shared = interpreters->setting.shared;
    if (!shared)
        return true;
    for (size_t i = 0; i < trace->count; i++)
        if (runtime_finder_should_ask(trace->frames[i].module))
            runtime_finder_ask(&shared->runtimes, interpreters->client, trace->frames[i].module);
    if (!image->interpreter)
        return true;
    begin_walking(interpreters, image);
    note_wants(interpreters, image);
    bool is_awaited = interpreters->helper && shared->compiled.is_awaited;
    if (is_awaited && is_first_try) {
        int64_t now = clock_monotonic();
        hurry(interpreters,
              MIN(MAX(interpreters->hurries_until, now) + hurry_for_sample, now + longest_hurry));
    }
    return !is_awaited;
}

/* Returns whether the trace goes through an interpreter whose frames it should have had. */
static bool explain_missing(struct interpreters *interpreters, const struct image *image,
                            const struct sample *sample, const struct trace *trace)
{
    const struct interpreter *own = image->interpreter;
    bool is_read = own && (runtime_in(own->module)->step ? interpreters->helper != NULL
                                                         : has_frames_of(sample, own));
    const struct module *walked = is_read ? own->module : NULL, *module = NULL;
    for (size_t i = 0; i < trace->count && !module; i++)
        if (trace->frames[i].module != walked && runtime_of(trace->frames[i].module))
            module = trace->frames[i].module;
    if (!module)
        return false;
    const char *problem = runtime_of(module)->problem, *other_cure = runtime_in(module)->other_cure;
    if (own && own->module == module && own->process && own->process->is_unfit)
        problem = "its structures are not those of an ordinary build";
    if (hindrance_of(interpreters, module))
        tell(interpreters, module, "%s", hindrance_of(interpreters, module));
    else if (*problem)
        tell(interpreters, module,
             "%s" CURE "use a build that pmcd's runtimes.md lists, or a later pmcd%s%s", problem,
             other_cure ? ", or " : "", other_cure ?: "");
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
    if (interpreters->helper) {
        if (interpreters->setting.shared->compiled.lacks_names)
            losses_add(losses, LOSS_CODE_UNREADABLE, 1, time_ns);
        if (runtime_of(interpreter->module)->collectors->end)
            compiled_frames_mark_collecting(trace, interpreter->module,
                                            collecting(interpreters, interpreter));
    }
    if (!has_frames_of(sample, interpreter) || runtime_in(interpreter->module)->step)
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
    app_process_ask(image->interpreter->process, &interpreters->setting.shared->memories,
                    take_fd(&fd), owner);
}

void interpreters_ask(struct interpreters *interpreters)
{
    size_t kept = 0;
    vec_each(image, &interpreters->wanting) {
        struct interpreter *interpreter = (*image)->interpreter;
        if (app_process_has_question(interpreter->process))
            ask_about(interpreters, *image);
        interpreter->is_wanting = app_process_is_busy(interpreter->process);
        if (interpreter->is_wanting)
            interpreters->wanting.at[kept++] = *image;
    }
    interpreters->wanting.len = kept;
}
