#include "pmu/record.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/text.h"

enum { ORIGIN_SIZE = 24 };

uint64_t record_sample_id(const struct ring_record *record)
{
    struct cursor in = record->body;
    return cursor_u64(&in);
}

int64_t record_sample_time(const struct ring_record *record)
{
    struct cursor in = record->body;
    cursor_take(&in, 24); /* id, ip, pid and tid */
    uint64_t time = cursor_u64(&in);
    return in.failed || time > INT64_MAX ? INT64_MAX : (int64_t)time;
}

static void read_task_and_time(struct cursor *in, struct record_origin *origin)
{
    origin->pid = cursor_u32(in);
    origin->tid = cursor_u32(in);
    origin->time = (int64_t)cursor_u64(in);
    in->failed |= origin->time < 0 || origin->time > INT64_MAX / 4;
}

/* The chain is one array, in which markers open the kernel's part and the user's. */
static void read_chain(struct cursor *in, unsigned max_chain, struct sample *sample)
{
    uint64_t count = cursor_u64(in), frames = 0;
    const void *bytes = cursor_take_array(in, count, 8);
    struct cursor chain = cursor_over(bytes, bytes ? count * 8 : 0), *part = NULL;
    while (chain.left) {
        uint64_t entry = cursor_u64(&chain);
        if (entry >= PERF_CONTEXT_MAX) {
            part = entry == PERF_CONTEXT_KERNEL ? &sample->kernel_chain
                   : entry == PERF_CONTEXT_USER ? &sample->user_chain
                                                : NULL;
            if (part)
                *part = cursor_over(chain.at, 0);
        } else if (part) {
            part->left += 8;
            frames++;
        }
    }
    sample->chain_is_full = frames >= max_chain;
}

static void read_registers(struct cursor *in, struct sample *sample)
{
    uint64_t abi = cursor_u64(in);
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    sample->user_abi = abi == PERF_SAMPLE_REGS_ABI_64 ? USER_64 : USER_32;
    uint64_t values[ARCH_REGISTERS];
    cursor_copy(in, values, sizeof(values));
    for (unsigned i = 0; i < ARCH_REGISTERS; i++)
        sample->user.registers[arch_register_of_perf(i)] = values[i];
}

static void read_stack(struct cursor *in, struct user_state *user)
{
    uint64_t reserved = cursor_u64(in);
    if (!reserved)
        return;
    const uint8_t *bytes = cursor_take(in, reserved);
    uint64_t used = cursor_u64(in);
    in->failed |= used > reserved;
    user->stack = (struct stack_copy){bytes, user->registers[ARCH_SP], used};
    user->copy_is_full = used == reserved;
}

bool record_parse_sample(const struct ring_record *record, uint64_t sample_type, unsigned max_chain,
                         struct sample *sample, struct cursor *raw)
{
    struct cursor in = record->body;
    unsigned mode = record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    *sample = (struct sample){.in_kernel = mode == PERF_RECORD_MISC_KERNEL,
                              .in_guest =
                                  mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER};
    struct record_origin origin = {.id = cursor_u64(&in)};
    sample->ip = cursor_u64(&in);
    read_task_and_time(&in, &origin);
    sample->pid = origin.pid;
    sample->tid = origin.tid;
    sample->time = origin.time;
    if (sample_type & PERF_SAMPLE_PERIOD)
        sample->weight = cursor_u64(&in);
    if (sample_type & PERF_SAMPLE_CALLCHAIN)
        read_chain(&in, max_chain, sample);
    if (sample_type & PERF_SAMPLE_RAW) {
        uint32_t size = cursor_u32(&in);
        *raw = cursor_over(cursor_take(&in, size), size);
    }
    if (sample_type & PERF_SAMPLE_REGS_USER)
        read_registers(&in, sample);
    if (sample_type & PERF_SAMPLE_STACK_USER)
        read_stack(&in, &sample->user);
    if (sample_type & PERF_SAMPLE_CGROUP)
        sample->cgroup_id = cursor_u64(&in);
    return !in.failed;
}

bool record_parse_origin(const struct ring_record *record, struct record_origin *origin)
{
    struct cursor in = record->body;
    cursor_take(&in, in.left - ORIGIN_SIZE);
    read_task_and_time(&in, origin);
    origin->id = cursor_u64(&in);
    return !in.failed;
}

int64_t record_time(const struct ring_record *record)
{
    struct record_origin origin;
    if (record->header.type != PERF_RECORD_SAMPLE)
        return record_parse_origin(record, &origin) ? origin.time : 0;
    int64_t time = record_sample_time(record);
    return time > INT64_MAX / 4 ? 0 : time;
}

static bool read_mapping(struct cursor *in, struct map_record *map)
{
    map->start = cursor_u64(in);
    map->end = map->start + cursor_u64(in);
    map->offset = cursor_u64(in);
    uint32_t major = cursor_u32(in);
    map->device = makedev(major, cursor_u32(in));
    map->inode = cursor_u64(in);
    cursor_take(in, 12); /* generation, protection */
    map->is_shared = cursor_u32(in) & MAP_SHARED;
    const char *path = cursor_string(in);
    if (in->failed || map->end <= map->start)
        return false;
    map->path = mem_strdup(path);
    return true;
}

bool record_parse_task(const struct ring_record *record, struct task_event *event)
{
    struct record_origin origin;
    if (!record_parse_origin(record, &origin))
        return false;
    struct cursor in = record->body;
    *event = (struct task_event){.reporter = BY_PERF, .time = origin.time, .pid = cursor_u32(&in)};
    switch (record->header.type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->type = record->header.type == PERF_RECORD_FORK ? TASK_FORK : TASK_EXIT;
        event->parent_pid = cursor_u32(&in);
        event->tid = cursor_u32(&in);
        event->parent_tid = cursor_u32(&in);
        return !in.failed;
    case PERF_RECORD_COMM:
        event->type = record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? TASK_EXEC : TASK_RENAME;
        event->tid = cursor_u32(&in);
        text_copy(event->comm, sizeof(event->comm), cursor_string(&in));
        return !in.failed;
    case PERF_RECORD_MMAP2:
        event->type = TASK_MAP;
        event->tid = cursor_u32(&in);
        return read_mapping(&in, &event->map);
    default:
        return false;
    }
}

const char *record_parse_cgroup(const struct ring_record *record, uint64_t *id)
{
    struct cursor in = record->body;
    *id = cursor_u64(&in);
    const char *path = cursor_string(&in);
    return record->header.type == PERF_RECORD_CGROUP && !in.failed && *path == '/' ? path : NULL;
}

bool record_parse_group(const struct ring_record *record, struct group_reading *reading)
{
    struct cursor in = record->body;
    reading->origin.id = cursor_u64(&in);
    read_task_and_time(&in, &reading->origin);
    uint64_t count = cursor_u64(&in);
    reading->enabled_ns = (int64_t)cursor_u64(&in);
    reading->running_ns = (int64_t)cursor_u64(&in);
    const void *values = cursor_take_array(&in, count, 8);
    reading->values = cursor_over(values, values ? count * 8 : 0);
    return !in.failed;
}

bool record_parse_exit_reading(const struct ring_record *record, struct exit_reading *report)
{
    if (record->header.type != PERF_RECORD_READ || !record_parse_origin(record, &report->origin))
        return false;
    struct cursor in = record->body;
    report->origin.pid = cursor_u32(&in);
    report->origin.tid = cursor_u32(&in);
    report->reading = (struct perf_reading){0};
    cursor_copy(&in, &report->reading, offsetof(struct perf_reading, lost));
    return !in.failed;
}

uint64_t record_lost_count(const struct ring_record *record)
{
    struct cursor in = record->body;
    cursor_u64(&in);
    return cursor_u64(&in);
}
