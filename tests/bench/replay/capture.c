#include "bench/replay/capture.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/scope.h"
#include "bench/replay/board.h"
#include "pmu/capture.h"
#include "pmu/contexts.h"
#include "pmu/record.h"
#include "pmu/sysfs.h"

enum { CAPTURE_HZ = 4999, DRAIN_MICROSECONDS = 10000, CAPTURE_RING = 32 << 20 };

/* The child stops short of its exec, which is what switches its events on. */
static pid_t launch(const char *command)
{
    pid_t child = fork();
    need(child >= 0, "fork");
    if (child) {
        waitpid(child, NULL, WUNTRACED);
        return child;
    }
    setpgid(0, 0);
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nowhere, STDIN_FILENO);
    dup2(nowhere, STDOUT_FILENO);
    raise(SIGSTOP);
    execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(127);
}

/* `reserved` is the room that the record has for `stack`, which may be empty. */
static void keep(captured_list *list, const struct ring_record *record, struct record_origin origin,
                 struct stack_copy stack, size_t reserved)
{
    struct cursor body = record->body;
    size_t head = stack.bytes ? (size_t)(stack.bytes - body.at) + stack.size : body.left;
    size_t tail = stack.bytes ? body.left - (size_t)(stack.bytes - body.at) - reserved : 0;
    struct perf_event_header *header = mem_alloc(sizeof(*header) + head + tail);
    *header = record->header;
    memcpy(mempcpy(header + 1, body.at, head), body.at + body.left - tail, tail);
    vec_add(list, {header, sizeof(*header) + head, tail, stack.size, origin.pid, origin.time});
}

static void drain(struct ring *ring, struct program *program)
{
    static uint8_t scratch[RING_LARGEST_RECORD];
    uint64_t head = ring_head(ring);
    for (struct ring_record record; ring_next(ring, head, scratch, &record) > 0;) {
        struct sample sample;
        struct record_origin origin;
        uint32_t type = record.header.type;
        bool is_exec = type == PERF_RECORD_COMM && record.header.misc & PERF_RECORD_MISC_COMM_EXEC;
        if (type == PERF_RECORD_SAMPLE) {
            need(record_parse_sample(&record, program->attr.sample_type, UINT32_MAX, &sample,
                                     &(struct cursor){0}),
                 "parse a sample");
            origin = (struct record_origin){0, sample.pid, sample.tid, sample.time};
            keep(&program->samples, &record, origin, sample.user.stack,
                 program->attr.sample_stack_user);
        } else if (is_exec || type == PERF_RECORD_MMAP2) {
            need(record_parse_origin(&record, &origin), "parse a task record");
            keep(&program->exec, &record, origin, (struct stack_copy){0}, 0);
        }
    }
    ring_release(ring);
}

/* A sample's pieces follow each other, since no other program writes here. */
static void drain_pieces(struct ring *ring, const struct plan *plan, struct program *program)
{
    static uint8_t scratch[RING_LARGEST_RECORD];
    captured_list pieces = {0};
    struct capture_piece piece = {.is_last = true};
    for (struct ring_record record; !piece.is_last || ring->tail != ring_head(ring);) {
        if (ring_next(ring, ring_head(ring), scratch, &record) <= 0 ||
            record.header.type != PERF_RECORD_SAMPLE)
            continue;
        struct sample sample;
        struct cursor raw;
        need(record_parse_sample(&record, capture_sample_type(plan), UINT32_MAX, &sample, &raw),
             "parse a piece");
        memcpy(&piece, raw.at, sizeof(piece));
        capture_program_cpu(plan->program, ring->cpu)->consumed = piece.written;
        pieces.len = piece.offset ? pieces.len : 0;
        keep(&pieces, &record, (struct record_origin){0, sample.pid, sample.tid, sample.time},
             (struct stack_copy){0}, 0);
        vec_last(&pieces)->piece =
            (uint8_t *)(vec_last(&pieces)->header + 1) + (raw.at - record.body.at);
        ring_release(ring);
        if (!piece.is_last || piece.stack_cut == CUT_NO_ROOM)
            continue;
        for (size_t i = pieces.len - 1; i > 0; i--) {
            pieces.at[i - 1].next = NEW(struct captured);
            *pieces.at[i - 1].next = pieces.at[i];
        }
        pieces.at->stack_used = piece.offset + piece.size;
        vec_add(&program->samples, *pieces.at);
    }
    vec_free(&pieces);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(((const struct captured *)a)->time, ((const struct captured *)b)->time);
}

static void keep_only(captured_list *list, uint32_t pid, int64_t since)
{
    size_t kept = 0;
    vec_each(record, list) {
        if (record->pid == pid && record->time >= since)
            list->at[kept++] = *record;
        else
            free(record->header);
    }
    list->len = kept;
    vec_sort(list, compare_times);
}

static void keep_busiest(struct program *program)
{
    AUTO_MAP counts = {0};
    uint32_t busiest = 0;
    vec_each(sample, &program->samples) {
        map_put(&counts, sample->pid, 0, map_get(&counts, sample->pid, 0) + 1);
        if (map_get(&counts, sample->pid, 0) > map_get(&counts, busiest, 0))
            busiest = sample->pid;
    }
    int64_t last_exec = 0;
    vec_each(record, &program->exec)
        if (record->pid == busiest && record->header->type == PERF_RECORD_COMM)
            last_exec = MAX(last_exec, record->time);
    need(last_exec, "find a sampled program's exec");
    keep_only(&program->exec, busiest, last_exec);
    keep_only(&program->samples, busiest, last_exec);
}

struct program capture(const char *command, size_t count, bool by_bpf)
{
    pid_t child = launch(command);
    CLEANUP(plan_release)
    struct plan plan = {.method = METHOD_SAMPLE,
                        .scope = SCOPE_COMMAND,
                        .frequency = CAPTURE_HZ,
                        .call_graph = CALL_GRAPH_DWARF,
                        .capture = by_bpf ? CAPTURE_BPF : CAPTURE_PERF};
    vec_add(&plan.ids, child);
    CLEANUP(contexts_close) struct contexts contexts = {0};
    struct error error = {0};
    bool is_open = pmu_event_parse("cpu-clock", SYSFS_PMUS, &plan.events, &error) == 0 &&
                   plan_settle(&plan, &error) == 0 && contexts_open(&contexts, &plan, &error) == 0;
    if (!is_open)
        kill(child, SIGKILL);
    need(is_open, ERROR_TEXT(&error));

    /* No daemon is here to make them grow. */
    vec_each(cpu, &contexts.cpus) {
        if (!by_bpf)
            break;
        ring_close(&cpu->copies);
        need(capture_open_ring(&plan, cpu->tasks.cpu, CAPTURE_RING, &cpu->copies) == 0,
             "open a ring");
    }
    kill(child, SIGCONT);

    struct program program = {plan.events.at->variants.at->attr};
    bool has_ended = false;
    while (!has_ended && program.samples.len < count) {
        usleep(DRAIN_MICROSECONDS);
        has_ended = waitpid(child, NULL, WNOHANG) == child;
        vec_each(cpu, &contexts.cpus) {
            if (by_bpf)
                drain_pieces(&cpu->copies, &plan, &program);
            else
                drain(&cpu->samples, &program);
            drain(&cpu->tasks, &program);
        }
    }
    if (!has_ended && kill(-child, SIGTERM) == 0)
        waitpid(child, NULL, 0);
    keep_busiest(&program);
    need(program.samples.len >= count / 10, "get enough samples from a command");
    return program;
}
