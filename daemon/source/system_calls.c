#include "source/system_calls.h"

#include <seccomp.h>

#include "source/traced_threads.h"

enum { KEPT_NAMES = 1024 };

struct system_calls {
    struct source source;
    unsigned channel;
    struct code_address marks[KEPT_NAMES]; /* references, by the number; a look-up is slow */
};

static struct code_address mark_call(struct system_calls *calls, int64_t number, bool is_32_bit)
{
    struct marks *marks = &calls->source.pipeline->marks;
    bool is_kept = !is_32_bit && (uint64_t)number < KEPT_NAMES;
    if (is_kept && calls->marks[number].module)
        return calls->marks[number];
    uint32_t table = !is_32_bit                  ? SCMP_ARCH_NATIVE
                     : ARCH_MACHINE == EM_X86_64 ? SCMP_ARCH_X86
                                                 : SCMP_ARCH_ARM;
    AUTO_FREE char *name = number >= 0 && number <= INT32_MAX
                               ? seccomp_syscall_resolve_num_arch(table, (int)number)
                               : NULL;
    struct code_address mark =
        name ? marks_get(marks, SCHEMA_MARK_OF_CALL, "[%s]", name)
             : marks_get(marks, SCHEMA_MARK_OF_CALL, "[syscall %d]", is_kept ? (int)number : -1);
    if (is_kept)
        calls->marks[number] = (struct code_address){module_ref(mark.module), 0};
    return mark;
}

static struct code_address mark_error(struct marks *marks, int error)
{
    /* A signal has interrupted it. The program sees EINTR, or the call is made again. */
    enum { FIRST_RESTART = 512, LAST_RESTART = 516 };
    const char *name =
        error >= FIRST_RESTART && error <= LAST_RESTART ? "ERESTART" : strerrorname_np(error);
    return name ? marks_get(marks, SCHEMA_MARK_OF_ERROR, "[%s]", name)
                : marks_get(marks, SCHEMA_MARK_OF_ERROR, "[error %d]", error);
}

static void take(struct source *source, const union capture_detail *detail, struct sample *sample)
{
    struct system_calls *calls = (struct system_calls *)source;
    if (!traced_admits(source, sample))
        return;
    sample->channel = calls->channel;
    sample->weight = MAX(detail->call.length, 1);
    if (detail->call.error)
        sample->marks[0] = mark_error(&source->pipeline->marks, (int)detail->call.error);
    sample->marks[detail->call.error != 0] =
        mark_call(calls, detail->call.number, sample->user_abi == USER_32);
    pipeline_take(source->pipeline, sample);
}

static void free_calls(struct source *source)
{
    struct system_calls *calls = (struct system_calls *)source;
    for (size_t i = 0; i < KEPT_NAMES; i++)
        module_unref(calls->marks[i].module);
    free(calls);
}

struct source *system_calls_new(struct source base, struct source *bpf_samples)
{
    static const struct source_ops ops = {.free = free_calls};
    struct system_calls *calls = source_new(sizeof(*calls), base, &ops);
    calls->channel = plan_channel(base.contexts->plan, EVENT_SYSCALL);
    bpf_samples_route(bpf_samples, CAPTURE_CALL, (struct traced_taker){&calls->source, take});
    return &calls->source;
}
