#include "pipeline/app_process.h"

#include "base/clock.h"
#include "runtime/runtime.h"

/* Code comes and goes, so one that has this much keeps only what has been sampled lately. */
enum { TIDY_BYTES = 4 << 20 };
static const int64_t lately = 10 * SECOND;

struct question {
    struct memory_question memory;
    struct app_process *process;
    size_t frames;
    int64_t sent;
};

struct app_process *app_process_new(struct app_functions *functions,
                                    const struct interpreter_place *place)
{
    static uint64_t last_serial;
    const struct runtime *runtime = runtime_by_number(place->number);
    struct app_process *process = NEW(struct app_process);
    *process = (struct app_process){*place,
                                    {&process->cache},
                                    {&process->cache, runtime->read_status},
                                    .serial = ++last_serial,
                                    .cache = {functions, runtime->language},
                                    .tidy_beyond = TIDY_BYTES};
    vec_add(&functions->processes, process);
    return process;
}

static void forget(struct app_process *process, int64_t unused_since)
{
    app_names_forget(&process->names, unused_since);
    compiled_cache_forget(&process->compiled, unused_since);
    process->tidy_beyond = MAX(TIDY_BYTES, 2 * process->cache.bytes);
}

void app_process_free(struct app_process *process)
{
    if (!process)
        return;
    forget(process, INT64_MAX);
    vec_free(&process->cache.wanted);
    struct app_functions *functions = process->cache.functions;
    vec_remove(&functions->processes, process);
    if (!functions->processes.len)
        vec_free(&functions->processes);
    process->is_abandoned = true;
    if (!process->is_asking)
        free(process);
}

/* From the largest down, so that one that takes too much costs only its own names. */
static void tidy_all(struct app_functions *functions, int64_t time)
{
    functions->next_tidying = time + SECOND;
    while (functions->cached_bytes > APP_CACHES_TIDY) {
        struct app_process *largest = functions->processes.at[0];
        vec_each(process, &functions->processes)
            largest = (*process)->cache.bytes > largest->cache.bytes ? *process : largest;
        if (!largest->cache.bytes)
            return;
        forget(largest, INT64_MAX);
    }
}

void app_process_tidy(struct app_process *process, int64_t time)
{
    struct app_functions *functions = process->cache.functions;
    if (process->cache.bytes > process->tidy_beyond)
        forget(process, time - lately);
    if (time < functions->next_tidying)
        return;
    if (functions->cached_bytes > APP_CACHES_TIDY || app_cache_is_full(&process->cache))
        tidy_all(functions, time);
    if (app_cache_is_full(&process->cache))
        forget(process, time - lately);
}

void app_process_want_epochs(struct app_process *process)
{
    process->wants_epochs = process->wants_epochs ||
                            app_cache_want(&process->cache, (struct app_frame){.kind = APP_EPOCHS});
}

enum app_lookup app_process_find_epochs(struct app_process *process, struct app_moment *sample)
{
    enum epoch_lookup lookup = epoch_log_find(&process->epochs, sample);
    if (lookup == EPOCHS_FOUND)
        return APP_FOUND;
    if (sample->time > process->failed && (lookup == EPOCHS_TOO_LATE || !process->epochs.count))
        app_process_want_epochs(process);
    if (lookup == EPOCHS_TOO_EARLY)
        return APP_FOREIGN;
    return process->wants_epochs && sample->time > process->failed ? APP_AWAITED : APP_UNREADABLE;
}

void app_process_take(struct app_process *process, const struct app_frame *frames, size_t count,
                      int64_t sent, struct cursor reply)
{
    struct app_status before, after;
    cursor_copy(&reply, &before, sizeof(before));
    cursor_copy(&reply, &after, sizeof(after));
    reply.failed |= !after.is_readable;
    if (reply.failed) {
        process->failed = clock_monotonic();
    } else {
        epoch_log_add(&process->epochs, after.epochs, sent, clock_monotonic());
        process->has_answered = true;
        process->has_perf_map = after.has_perf_map;
        process->is_unfit = after.is_unfit;
    }
    /* If an epoch has changed meanwhile, what was read is sure in neither. */
    struct app_moment read = {sent};
    for (size_t i = 0; i < EPOCHS; i++)
        read.epochs[i] = (struct epoch_range){after.epochs[i], before.epochs[i]};

    for (const struct app_frame *frame = frames; frame < frames + count; frame++) {
        if (frame->kind == APP_EPOCHS)
            process->wants_epochs = false;
        else if (frame->kind == APP_COMPILED)
            compiled_cache_take(&process->compiled, frame, &read, &reply);
        else
            app_names_take(&process->names, frame, &read, &reply);
    }
    struct app_functions *functions = process->cache.functions;
    functions->has_new_names = true;
    functions->has_new_code |=
        runtime_by_number(process->place.number)->step && !process->cache.wanted.len;
}

static void give_up(struct app_process *process)
{
    size_t count = process->cache.wanted.len;
    process->cache.wanted.len = 0;
    app_process_take(process, process->cache.wanted.at, count, 0, cursor_over(NULL, 0));
}

static void take_answer(void *argument)
{
    AUTO_FREE struct question *question = argument;
    struct memory_question *memory = &question->memory;
    struct app_process *process = question->process;
    process->is_asking = false;
    if (!process->is_abandoned)
        app_process_take(
            process, memory->asked.code.frames, question->frames, question->sent,
            cursor_over(memory->reply.at, memory->result == 0 ? memory->reply.len : 0));
    buffer_free(&memory->reply);
    /* So that it holds up the other processes of its user only now and then. */
    if (memory->result == -EPIPE || memory->result == -ETIMEDOUT) {
        backoff_fail(&process->cache.backoff, question->sent, clock_monotonic());
        give_up(process);
    }
    if (process->is_abandoned)
        app_process_free(process);
}

bool app_process_has_question(const struct app_process *process)
{
    return process->cache.wanted.len && !process->is_asking;
}

bool app_process_is_busy(const struct app_process *process)
{
    return process->cache.wanted.len || process->is_asking;
}

void app_process_ask(struct app_process *process, struct memory_inspectors *inspectors, int fd,
                     struct proc_owner owner)
{
    if (fd < 0) {
        give_up(process);
        return;
    }
    /* The latest first, since those are the likeliest to be there still. */
    struct app_cache *cache = &process->cache;
    size_t count = MIN(cache->wanted.len, INSPECT_MAX_APP_FRAMES);
    struct question *question = NEW(struct question);
    *question = (struct question){
        {fd,
         owner,
         INSPECT_APP_CODE,
         {{process->serial, process->place}},
         offsetof(struct inspect_app_code, frames) + count * sizeof(struct app_frame),
         take_answer},
        process,
        count,
        clock_monotonic()};
    memcpy(question->memory.asked.code.frames, cache->wanted.at + cache->wanted.len - count,
           count * sizeof(struct app_frame));
    if (!memory_inspectors_ask(inspectors, &question->memory)) {
        close(fd);
        free(question);
        return;
    }
    cache->wanted.len -= count;
    process->is_asking = true;
}
