#include "track/kernel_code.h"

#include <linux/bpf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/intern.h"
#include "pmu/record.h"
#include "system/procfs.h"

/* Every kernel's image is larger. Taking the rest of it for loadable code costs only some time. */
enum { CERTAINLY_CORE = 16 << 20, RING_SIZE = 32 << 10, MAX_FUNCTIONS = 256 };
static const int64_t memory_ns = 60 * SECOND;

/*
 * /proc/iomem shows the parts of the image, to those who may see addresses. The last holds no code,
 * and all before it counts: the first idle task's stack leads back into the code that booted.
 */
static uint64_t core_size(void)
{
    AUTO_BUFFER text = {0};
    file_read(AT_FDCWD, "/proc/iomem", 1 << 20, &text);
    uint64_t first = 0, last = 0;
    for (struct cursor in = cursor_over(text.at, text.len); in.left;) {
        struct cursor line = cursor_until(&in, '\n');
        uint64_t start = cursor_number(&line, 16);
        cursor_until(&line, ':');
        if (cursor_accept(&line, " Kernel code"))
            first = last = start;
        else if (first && cursor_accept(&line, " Kernel "))
            last = MAX(last, start);
    }
    return MAX(last - first, CERTAINLY_CORE);
}

/* `name` is NULL for code that has gone. */
static void map_program(struct kernel_code *code, uint64_t start, uint64_t size, const char *name,
                        int64_t time)
{
    bool is_program = name && strncmp(name, "bpf_", 4) == 0;
    CLEANUP(module_unrefp)
    struct module *module =
        name ? module_new_named(MODULE_KERNEL_FUNCTION, is_program ? "[bpf]" : "[kernel]", name)
             : module_ref(module_unknown());
    space_prune(&code->programs, clock_monotonic() - memory_ns);
    space_map(&code->programs,
              (struct mapping){start, start + size, start, .since = time, .module = module});
}

static void add_program(struct kernel_code *code, uint32_t id)
{
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_id = id;
    AUTO_CLOSE int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &request, sizeof(request));
    uint64_t starts[MAX_FUNCTIONS] = {0};
    uint32_t sizes[MAX_FUNCTIONS] = {0};
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    info.nr_jited_ksyms = info.nr_jited_func_lens = MAX_FUNCTIONS;
    info.jited_ksyms = (uintptr_t)starts;
    info.jited_func_lens = (uintptr_t)sizes;
    memset(&request, 0, sizeof(request));
    request.info.bpf_fd = fd;
    request.info.info_len = sizeof(info);
    request.info.info = (uintptr_t)&info;
    if (fd < 0 || syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request)) < 0)
        return;

    AUTO_BUFFER name = {0};
    buffer_add_text(&name, "bpf_prog_");
    for (size_t i = 0; i < sizeof(info.tag); i++)
        buffer_printf(&name, "%02x", info.tag[i]);
    buffer_printf(&name, "%s%.*s", info.name[0] ? "_" : "", (int)sizeof(info.name), info.name);
    for (size_t i = 0; i < MAX_FUNCTIONS && starts[i]; i++)
        map_program(code, starts[i], sizes[i], name.at, 0);
}

/* kallsyms gives no sizes, and code that it does not list, such as seccomp's, lies between them. */
static void add_loaded_programs(struct kernel_code *code)
{
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    while (syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &request, sizeof(request)) == 0)
        add_program(code, request.start_id = request.next_id);
}

void kernel_code_watch(struct kernel_code *code)
{
    if (code->rings.len)
        return;
    /* The image does not move, though its address may have been hidden since. */
    code->text_start = code->text_start ?: procfs_kernel_text_start();
    code->core_size = core_size();
    CLEANUP(id_list_free) id_list cpus = {0};
    struct error ignored;
    perf_cpus("online", &cpus, &ignored);
    vec_each(cpu, &cpus) {
        struct perf_event_attr attr = perf_dummy();
        attr.ksymbol = attr.sample_id_all = 1;
        attr.sample_type = RECORD_BASE_TYPE;
        struct ring ring = {0};
        if (ring_open_event(&ring, attr, (struct perf_place){-1, (int)*cpu, false}, RING_SIZE) < 0)
            return; /* with no word of changes, a program's name could not be trusted */
        vec_add(&code->rings, ring);
    }
    add_loaded_programs(code);
}

void kernel_code_unwatch(struct kernel_code *code)
{
    vec_each(ring, &code->rings)
        ring_close(ring);
    vec_free(&code->rings);
    space_free(&code->programs);
}

void kernel_code_release(struct kernel_code *code)
{
    kernel_code_unwatch(code);
    module_unref(TAKE(code->loadable));
}

struct change {
    int64_t time;
    uint64_t start, size;
    char *name;
};

static int compare_changes(const void *a, const void *b)
{
    return COMPARE(((const struct change *)a)->time, ((const struct change *)b)->time);
}

void kernel_code_update(struct kernel_code *code, uint8_t scratch[RING_LARGEST_RECORD])
{
    VEC(struct change) changes = {0};
    bool has_gap = false;
    code->modules_checked = false;
    vec_each(ring, &code->rings) {
        uint64_t head = ring_head(ring);
        has_gap |= ring_has_filled(ring, 1024);
        struct ring_record record;
        struct record_origin origin;
        while (ring_next(ring, head, scratch, &record) > 0) {
            struct cursor in = record.body;
            uint64_t start = cursor_u64(&in), size = cursor_u32(&in);
            cursor_u16(&in);
            bool has_gone = cursor_u16(&in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
            const char *name = cursor_string(&in);
            if (record.header.type == PERF_RECORD_KSYMBOL && !in.failed &&
                record_parse_origin(&record, &origin))
                vec_add(&changes, {origin.time, start, size, has_gone ? NULL : mem_strdup(name)});
        }
        ring_release(ring);
    }
    vec_sort(&changes, compare_changes);
    vec_each(change, &changes) {
        map_program(code, change->start, change->size, change->name, change->time);
        free(change->name);
    }
    vec_free(&changes);
    if (code->rings_are_dead && code->rings.len) {
        kernel_code_unwatch(code);
        kernel_code_watch(code);
    } else if (has_gap) {
        space_free(&code->programs);
        add_loaded_programs(code);
    }
    code->rings_are_dead = false;
}

/* Of names and addresses only: use counts and states change all the time. */
static uint64_t hash_modules(void)
{
    AUTO_BUFFER text = {0};
    file_read(AT_FDCWD, "/proc/modules", 16 << 20, &text);
    uint64_t hash = 0;
    for (struct cursor in = cursor_over(text.at, text.len); in.left;) {
        struct cursor line = cursor_until(&in, '\n');
        for (int field = 0; field < 6; field++) {
            struct cursor word = cursor_until(&line, ' ');
            if (field == 0 || field == 5)
                hash = map_hash(hash, intern_hash((const char *)word.at, word.left));
        }
    }
    return hash;
}

struct module *kernel_code_loadable(struct kernel_code *code)
{
    if (code->modules_checked)
        return code->loadable;
    /* Loading or removing a module sends a uevent, and their number is far cheaper to read. */
    int64_t uevents = file_read_number("/sys/kernel/uevent_seqnum", -1);
    uint64_t hash = code->loadable && uevents >= 0 && uevents == code->uevents ? code->modules_hash
                                                                               : hash_modules();
    if (!code->loadable || hash != code->modules_hash) {
        module_unref(code->loadable);
        code->loadable = module_new(MODULE_KERNEL, "[kernel]", -1);
    }
    code->modules_hash = hash;
    code->uevents = uevents;
    code->modules_checked = true;
    return code->loadable;
}

struct code_address kernel_code_locate(struct kernel_code *code, uint64_t address, int64_t time)
{
    if (address - code->text_start < code->core_size)
        return (struct code_address){module_kernel(), address};
    const struct mapping *program = space_find(&code->programs, address, time);
    if (program && program->module->kind == MODULE_KERNEL_FUNCTION)
        return (struct code_address){program->module, address};
    return (struct code_address){kernel_code_loadable(code), address};
}
