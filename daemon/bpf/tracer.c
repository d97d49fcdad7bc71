#include "bpf/tracer.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/syscall.h>

#include "base/scope.h"
#include "bpf/kernel_version.h"

enum { ATTACH_UPROBES = 48 }; /* BPF_TRACE_UPROBE_MULTI, which older headers lack */

enum { MOST_THREADS = 1 << 16, MOST_COUNTS = 1 << 16, ANY = ~0 };

/* They are attached in this order, so that an end is never missed for a start that was seen. */
static const struct program {
    const char *name;
    unsigned tracing;
    /* The last two are alternatives: a kernel gets either one. */
    enum { UNATTACHED, BY_SECTION, BY_NAME, IF_PRESENT, AT_RESUMING, AT_CALLS } attachment;
    const char *tracepoint;
} programs[] = {
    /* clang-format off */
    [PROBE_HIT] =       {"pmcd_hit",         TRACE_HITS},
    [PROBE_COUNT] =     {"pmcd_count",       TRACE_COUNTS},
    [PROBE_SAMPLED] =   {"pmcd_sampled",     TRACE_HEAP},
    [PROBE_FREED] =     {"pmcd_freed",       TRACE_HEAP},
    [PROBE_ALLOCATE] =  {"pmcd_allocate",    TRACE_ALLOCATOR},
    [PROBE_ALLOCATED] = {"pmcd_allocated",   TRACE_ALLOCATOR},
    [PROBE_FREE] =      {"pmcd_free",        TRACE_ALLOCATOR},
    {"pmcd_learn",       ANY},
    {"pmcd_list",        TRACE_LISTING},
    {"pmcd_exit",        ANY,              BY_SECTION},
    {"pmcd_exec",        ANY,              BY_SECTION},
    {"pmcd_fork",        ANY,              BY_SECTION},
    {"pmcd_return",      TRACE_CALLS,      BY_NAME,    "sys_exit"},
    {"pmcd_call",        TRACE_CALLS,      BY_NAME,    "sys_enter"},
    {"pmcd_switch",      TRACE_SWITCHES,   BY_SECTION},
    {"pmcd_leave",       TRACE_LONG_WAITS, AT_RESUMING, "sched_exit_tp"},
    {"pmcd_leave",       TRACE_LONG_WAITS, AT_CALLS,   "sys_exit"},
    {"pmcd_choose",      TRACE_LONG_WAITS, BY_SECTION},
    {"pmcd_enter",       TRACE_LONG_WAITS, AT_CALLS,   "sys_enter"},
    {"pmcd_softirq_end", TRACE_WAKINGS,    BY_NAME,    "softirq_exit"},
    {"pmcd_softirq",     TRACE_WAKINGS,    BY_NAME,    "softirq_entry"},
    {"pmcd_timer_end",   TRACE_WAKINGS,    BY_NAME,    "hrtimer_expire_exit"},
    {"pmcd_timer",       TRACE_WAKINGS,    BY_NAME,    "hrtimer_expire_entry"},
    {"pmcd_irq_end",     TRACE_WAKINGS,    BY_NAME,    "irq_handler_exit"},
    {"pmcd_irq",         TRACE_WAKINGS,    BY_NAME,    "irq_handler_entry"},
    /* On x86 one CPU's calls to another do not go through those. */
    {"pmcd_irq_end",     TRACE_WAKINGS,    IF_PRESENT, "irq_work_exit"},
    {"pmcd_irq",         TRACE_WAKINGS,    IF_PRESENT, "irq_work_entry"},
    {"pmcd_irq_end",     TRACE_WAKINGS,    IF_PRESENT, "call_function_single_exit"},
    {"pmcd_irq",         TRACE_WAKINGS,    IF_PRESENT, "call_function_single_entry"},
    {"pmcd_waking",      TRACE_WAKINGS,    BY_SECTION},
    /* clang-format on */
};

static struct bpf_program *find_program(const struct tracer *tracer, const char *name)
{
    return bpf_object__find_program_by_name(tracer->object, name);
}

static int program_fd(const struct tracer *tracer, const char *name)
{
    return bpf_program__fd(find_program(tracer, name));
}

static int map_fd(const struct tracer *tracer, const char *name)
{
    return bpf_object__find_map_fd_by_name(tracer->object, name);
}

static int size_map(const struct tracer *tracer, const char *name, unsigned tracing, uint32_t size)
{
    return bpf_map__set_max_entries(bpf_object__find_map_by_name(tracer->object, name),
                                    tracer->tracing & tracing ? size : 1);
}

int tracer_prepare(struct tracer *tracer)
{
    for (const struct program *program = programs; program < programs + LENGTH(programs); program++)
        TRY(bpf_program__set_autoload(find_program(tracer, program->name),
                                      tracer->tracing & program->tracing));
    struct utsname system = {0};
    uname(&system);
    tracer->links_uprobes = kernel_version_links_uprobes(&system);
    for (enum probe_program probe = 0; probe <= PROBE_FREE && tracer->links_uprobes; probe++)
        TRY(bpf_program__set_expected_attach_type(find_program(tracer, programs[probe].name),
                                                  (enum bpf_attach_type)ATTACH_UPROBES));
    TRY(size_map(tracer, "threads", ANY, MOST_THREADS));
    TRY(size_map(tracer, "hits", TRACE_COUNTS, MOST_COUNTS));
    return size_map(tracer, "blocks", TRACE_ALLOCATOR, TRACER_MOST_BLOCKS);
}

static int keep_link(struct tracer *tracer, int link)
{
    if (link >= 0)
        vec_add(&tracer->links, link);
    return link;
}

int tracer_start(struct tracer *tracer, int cgroup, struct error *error)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    if (tracer->settings->covers == COVERS_CGROUP &&
        bpf_map_update_elem(map_fd(tracer, "cgroup"), &(uint32_t){0}, &cgroup, BPF_ANY) < 0)
        return fail(error, ENOTSUP,
                    "BPF can follow only a cgroup of the unified hierarchy" CURE
                    "name its processes with --under or -p");
    if (bpf_prog_test_run_opts(program_fd(tracer, "pmcd_learn"), &options) < 0)
        return fail(error, errno, "cannot run a BPF program: %m");
    for (const struct program *program = programs; program < programs + LENGTH(programs);
         program++) {
        if (!(tracer->tracing & program->tracing) || !program->attachment ||
            (program->attachment == AT_CALLS && tracer->settings->sees_resuming))
            continue;
        int link = keep_link(tracer, bpf_raw_tracepoint_open(program->tracepoint,
                                                             program_fd(tracer, program->name)));
        if (program->attachment == AT_RESUMING)
            tracer->settings->sees_resuming = link >= 0;
        else if (link < 0 && program->attachment != IF_PRESENT)
            return fail(
                error, -link,
                "cannot attach to the kernel's tracepoint %s (%s)" CURE
                "use a kernel that is built with CONFIG_FTRACE_SYSCALLS and CONFIG_BPF_EVENTS",
                program->tracepoint ?: "of the scheduler", strerror(-link));
    }
    if (tracer->tracing & TRACE_LISTING)
        tracer->listing = keep_link(
            tracer, bpf_link_create(program_fd(tracer, "pmcd_list"), 0, BPF_TRACE_ITER, NULL));
    return tracer->listing < 0 ? fail(error, -tracer->listing, "cannot list threads with BPF: %s",
                                      strerror(-tracer->listing))
                               : 0;
}

void tracer_release(struct tracer *tracer)
{
    while (tracer->links.len)
        close(tracer->links.at[--tracer->links.len]);
    vec_free(&tracer->links);
}

bool tracer_add_thread(const struct tracer *tracer, uint32_t tid)
{
    static const struct traced_thread blank;
    return bpf_map_update_elem(map_fd(tracer, "threads"), &tid, &blank, BPF_NOEXIST) == 0 ||
           errno == EEXIST;
}

int tracer_list(const struct tracer *tracer, bool lists_states, bool claims_waits,
                thread_listing *threads)
{
    enum { AT_ONCE = 64 };
    tracer->settings->lists_states = lists_states;
    tracer->settings->claims_waits = claims_waits;
    threads->len = 0;
    AUTO_CLOSE int fd = bpf_iter_create(tracer->listing);
    TRY(fd);
    for (;;) {
        vec_reserve(threads, threads->len + AT_ONCE);
        ssize_t size = read(fd, threads->at + threads->len, AT_ONCE * sizeof(*threads->at));
        if (size == 0 || (size < 0 && errno != EAGAIN)) /* which is a pause, on a large machine */
            return size ? negative_errno() : 0;
        threads->len += MAX(size, 0) / sizeof(*threads->at);
    }
}

int tracer_link_probe(const struct tracer *tracer, struct probe_link probe)
{
    struct {
        uint32_t program, target, attach_type, flags;
        const char *path;
        const uint64_t *offsets, *semaphores, *cookies;
        uint32_t count, is_return, pid, padding;
    } request = {.program = program_fd(tracer, programs[probe.program].name),
                 .attach_type = ATTACH_UPROBES,
                 .path = probe.path,
                 .offsets = &probe.code,
                 .semaphores = &probe.semaphore,
                 .cookies = &probe.cookie,
                 .count = 1,
                 .is_return = probe.program == PROBE_ALLOCATED,
                 .pid = probe.pid};
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
    return link < 0 ? negative_errno() : link;
}

int tracer_link_event(const struct tracer *tracer, struct probe_link probe, int event)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = probe.cookie);
    return bpf_link_create(program_fd(tracer, programs[probe.program].name), event, BPF_PERF_EVENT,
                           &options);
}

void tracer_each_count(const struct tracer *tracer,
                       bool (*visit)(void *context, struct hit_key key, uint64_t count),
                       void *context)
{
    int hits = map_fd(tracer, "hits");
    VEC(struct hit_key) done = {0};
    struct hit_key key;
    for (const void *before = NULL; bpf_map_get_next_key(hits, before, &key) == 0; before = &key) {
        uint64_t count;
        if (bpf_map_lookup_elem(hits, &key, &count) == 0 && !visit(context, key, count))
            vec_add(&done, key);
    }
    vec_each(each, &done)
        bpf_map_delete_elem(hits, each);
    vec_free(&done);
}

uint64_t tracer_count_skipped(const struct tracer *tracer)
{
    static const char *const names[] = {"pmcd_call", "pmcd_return", "pmcd_leave", "pmcd_waking"};
    uint64_t skipped = 0;
    for (size_t i = 0; i < LENGTH(names); i++) {
        struct bpf_prog_info info = {0};
        int fd = program_fd(tracer, names[i]);
        if (fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) == 0)
            skipped += info.recursion_misses;
    }
    return skipped;
}
