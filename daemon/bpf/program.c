#include "bpf/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/embed.h"
#include "base/mem.h"
#include "bpf/kernel_names.h"
#include "bpf/kernel_version.h"

EMBED_BYTES(capture_object, BPF_OBJECTS "/capture.bpf.o");

struct capture_program {
    struct bpf_object *object;
    struct ring_buffer *alarm;
    int fd, rings, interpreters;
    size_t cpu_count;
    struct capture_cpu *cpus;
    struct capture_settings *settings;
    struct tracer tracer;
};

/* Loading one costs as much as a minute of sampling does, so the last is kept for the next
 * recording. */
static struct capture_program *_Atomic spare;

static void unload(struct capture_program *program)
{
    if (!program)
        return;
    tracer_release(&program->tracer);
    if (program->cpus)
        munmap(program->cpus, program->cpu_count * sizeof(*program->cpus));
    if (program->settings)
        munmap(program->settings, sizeof(*program->settings));
    ring_buffer__free(program->alarm);
    bpf_object__close(program->object);
    free(program);
}

DEFINE_CLEANUP(struct capture_program *, unload)

void capture_program_free(struct capture_program *program)
{
    if (!program || program->tracer.tracing) {
        unload(program);
        return;
    }
    for (uint32_t pid; bpf_map_get_next_key(program->interpreters, NULL, &pid) == 0 &&
                       bpf_map_delete_elem(program->interpreters, &pid) == 0;) {
    }
    for (uint32_t cpu = 0; cpu < program->cpu_count; cpu++)
        bpf_map_delete_elem(program->rings, &cpu);
    memset(program->cpus, 0, program->cpu_count * sizeof(*program->cpus));
    *program->settings = (struct capture_settings){.use = program->settings->use + 1};
    unload(atomic_exchange(&spare, program));
}

static struct bpf_map *find_map(const struct capture_program *program, const char *name)
{
    return bpf_object__find_map_by_name(program->object, name);
}

static void *share(const struct capture_program *program, const char *name, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_map__fd(find_map(program, name)), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static int ignore_record(void *context, void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return 0;
}

static uint32_t levels_of(const struct capture_program *program)
{
    return program->tracer.tracing & ~(TRACE_LISTING | TRACE_COUNTS) ? CAPTURE_LEVELS : 1;
}

static int load(struct capture_program *program, struct capture_needs needs)
{
    program->tracer.tracing = needs.tracing;
    static const char *const per_cpu[] = {"cpus", "rings"};
    int cpus = libbpf_num_possible_cpus();
    TRY(cpus);
    program->cpu_count = cpus;
    program->object =
        bpf_object__open_mem(capture_object, capture_object_end - capture_object, NULL);
    if (!program->object)
        return negative_errno();
    for (size_t i = 0; i < LENGTH(per_cpu); i++)
        TRY(bpf_map__set_max_entries(find_map(program, per_cpu[i]), cpus));
    TRY(bpf_map__set_max_entries(find_map(program, "alarm"), sysconf(_SC_PAGESIZE)));
    TRY(bpf_map__set_max_entries(find_map(program, "scratches"), cpus * levels_of(program)));
    struct bpf_program *capture = bpf_object__find_program_by_name(program->object, "pmcd_capture");
    TRY(bpf_program__set_autoload(capture, needs.samples_events));
    program->tracer.object = program->object;
    TRY(tracer_prepare(&program->tracer));
    TRY(bpf_object__load(program->object));

    program->fd = bpf_program__fd(capture);
    program->rings = bpf_map__fd(find_map(program, "rings"));
    program->interpreters = bpf_map__fd(find_map(program, "interpreters"));
    program->cpus = share(program, "cpus", cpus * sizeof(*program->cpus));
    program->settings = share(program, "settings", sizeof(*program->settings));
    program->tracer.settings = program->settings;
    program->alarm = ring_buffer__new(capture_program_alarm(program), ignore_record, NULL, NULL);
    return program->cpus && program->settings && program->alarm ? 0 : negative_errno();
}

/* It would print pages to the log at each recording that cannot have BPF. */
__attribute__((constructor)) static void silence_libbpf(void)
{
    if (!getenv("PMCD_DEBUG_BPF"))
        libbpf_set_print(NULL);
}

static int load_if_safe(struct capture_needs needs, struct capture_program **program,
                        struct error *error)
{
    struct utsname system = {0};
    uname(&system);
    TRY(kernel_version_check(&system, error));
    if (needs.tracing)
        TRY(kernel_version_check_tracing(&system, needs.tracing & TRACE_BY_UPROBES, error));
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return fail(error, ENOTSUP,
                    "it needs /sys/kernel/btf/vmlinux (%m)" CURE
                    "use a kernel that is built with CONFIG_DEBUG_INFO_BTF");
    /* A small map tells that at once, before the kernel's types have been read. */
    AUTO_CLOSE int trial = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 4, 1, NULL);
    CLEANUP(unloadp) struct capture_program *made = NEW(struct capture_program);
    int result = trial < 0 ? trial : load(made, needs);
    if (result == -EPERM)
        return fail(error, EPERM,
                    "the kernel does not permit it" CURE
                    "use the pmcd service or sudo, outside any container");
    if (result < 0)
        return fail(error, -result,
                    "the kernel refused it (%s)" CURE
                    "with PMCD_DEBUG_BPF=1 in its environment, pmcd logs why",
                    strerror(-result));
    kernel_names_allow();
    *program = TAKE(made);
    return 0;
}

int capture_program_load(struct capture_needs needs, struct capture_program **program,
                         struct error *error)
{
    *program = needs.tracing ? NULL : atomic_exchange(&spare, NULL);
    int result = *program ? 0 : load_if_safe(needs, program, error);
    if (*program && (*program)->settings) {
        (*program)->settings->stack_bytes = needs.stack_bytes;
        (*program)->settings->levels = levels_of(*program);
    }
    return result;
}

struct tracer *capture_program_tracer(struct capture_program *program)
{
    return &program->tracer;
}

int capture_program_fd(const struct capture_program *program)
{
    return program->fd;
}

int capture_program_set_ring(struct capture_program *program, int cpu, int fd, uint64_t size)
{
    TRY(bpf_map_update_elem(program->rings, &cpu, &fd, BPF_ANY));
    capture_program_cpu(program, cpu)->capacity = size;
    return 0;
}

volatile struct capture_cpu *capture_program_cpu(const struct capture_program *program, int cpu)
{
    return &program->cpus[MIN((size_t)cpu, program->cpu_count - 1)];
}

int capture_program_alarm(const struct capture_program *program)
{
    return bpf_map__fd(find_map(program, "alarm"));
}

void capture_program_acknowledge(struct capture_program *program)
{
    ring_buffer__consume(program->alarm);
}

int capture_program_set_interpreter(struct capture_program *program, uint32_t pid,
                                    const struct interpreter_place *place)
{
    return place ? bpf_map_update_elem(program->interpreters, &pid, place, BPF_ANY)
                 : bpf_map_delete_elem(program->interpreters, &pid);
}

void capture_program_guess_more(struct capture_program *program, uint32_t pid, uint64_t copied)
{
    volatile uint32_t *guess = &program->settings->guesses[pid % CAPTURE_GUESSES];
    *guess = MAX(*guess, MIN(4 * copied, CAPTURE_LARGEST_STACK));
}
