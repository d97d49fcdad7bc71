/*
 * feeder bpf|perf SAMPLES COMMAND...: captures the shell commands, then plays a large machine to a
 * daemon that has stand_in.c. It answers the capture, and each of these lines, with a line of JSON:
 *
 *   attach PID BOARD    takes up the rings of that daemon's one recording
 *   start COUNT RATE    starts so many processes, RATE a second
 *   run SECONDS RATE    samples them on every CPU, while RATE a second exit and are replaced
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/scope.h"
#include "bench/replay/outlet.h"

/* Beyond the kernel's largest, so that /proc never answers for some real process. */
enum { FIRST_PID = 5000000 };

struct machine {
    bool by_bpf;
    VEC(struct program) programs;
    int daemon; /* a pidfd */
    struct board *board;
    struct outlet samples[BOARD_CPUS], tasks[BOARD_CPUS];
    id_list live;
    uint32_t next_pid;
    uint64_t draws;
};

/* The same in every run. */
static uint64_t draw(struct machine *machine, uint64_t limit)
{
    machine->draws = machine->draws * 6364136223846793005U + 1442695040888963407U;
    return (machine->draws >> 33) % limit;
}

static void wait_until(int64_t time)
{
    if (clock_monotonic() < time)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){time / SECOND, time % SECOND}, NULL);
}

static void detach(struct machine *machine)
{
    for (int cpu = 0; machine->board && cpu < BOARD_CPUS; cpu++) {
        outlet_close(&machine->samples[cpu]);
        outlet_close(&machine->tasks[cpu]);
    }
    if (machine->board)
        close(machine->daemon);
    vec_free(&machine->live);
    *machine = (struct machine){machine->by_bpf, machine->programs, .next_pid = FIRST_PID};
}

/* As in a recording that has run for a while, the rings do not wake in step. */
static struct outlet open_outlet(struct machine *machine, int id, int cpu, bool is_for_bpf)
{
    const struct board_cpu *known = &machine->board->cpus[cpu];
    int rings = known->rings;
    struct outlet outlet = outlet_open(machine->daemon, machine->board, id,
                                       is_for_bpf ? known->ring : machine->board->events[id].output,
                                       draw(machine, UINT32_MAX));
    outlet.rings = rings;
    return outlet;
}

static uint64_t ring_bytes(const struct machine *machine)
{
    uint64_t bytes = 0;
    for (int id = 0; id < BOARD_EVENTS; id++)
        bytes += machine->board->events[id].is_open ? machine->board->events[id].ring_bytes : 0;
    return bytes;
}

static void attach(struct machine *machine, pid_t pid, const char *path)
{
    detach(machine);
    machine->board = board_open(path);
    machine->daemon = (int)syscall(SYS_pidfd_open, pid, 0);
    const struct perf_event_attr *ours = &machine->programs.at->attr;
    for (int id = 0; id < BOARD_EVENTS; id++) {
        const struct board_event *event = &machine->board->events[id];
        const struct perf_event_attr *attr = &event->attr;
        if (!event->is_enabled || (attr->mmap2 ? !event->output : !attr->freq))
            continue;
        need(attr->mmap2 || (attr->sample_type == ours->sample_type &&
                             attr->sample_regs_user == ours->sample_regs_user &&
                             attr->sample_stack_user == ours->sample_stack_user),
             "give the daemon samples of the kind that it asks for");
        (attr->mmap2 ? machine->tasks : machine->samples)[event->cpu] =
            open_outlet(machine, id, event->cpu, machine->by_bpf && !attr->mmap2);
    }
    for (int cpu = 0; cpu < BOARD_CPUS; cpu++)
        need(machine->samples[cpu].event && machine->tasks[cpu].event, "find every CPU's rings");
    printf("{\"cpus\": %d, \"first_pid\": %d}\n", BOARD_CPUS, FIRST_PID);
}

/* All are children of the feeder, which the daemon knows from /proc. */
static void write_life(struct outlet *outlet, uint32_t type, uint32_t pid)
{
    uint32_t parent = getpid();
    struct {
        struct perf_event_header header;
        uint32_t pid, parent_pid, tid, parent_tid;
        int64_t time;
        struct record_origin end;
    } life = {{type, 0, sizeof(life)}, pid, parent, pid, parent, clock_monotonic()};
    outlet_write(outlet, &(struct captured){&life.header, sizeof(life)},
                 type == PERF_RECORD_FORK ? parent : pid);
}

static uint32_t spawn(struct machine *machine)
{
    uint32_t pid = machine->next_pid++;
    write_life(&machine->tasks[draw(machine, BOARD_CPUS)], PERF_RECORD_FORK, pid);
    struct outlet *outlet = &machine->tasks[draw(machine, BOARD_CPUS)];
    vec_each(record, &machine->programs.at[pid % machine->programs.len].exec)
        outlet_write(outlet, record, pid);
    return pid;
}

static void start(struct machine *machine, long count, long rate)
{
    int64_t began = clock_monotonic();
    for (long i = 0; i < count; i++) {
        wait_until(began + i * SECOND / rate);
        vec_add(&machine->live, spawn(machine));
    }
    printf("{\"processes\": %zu}\n", machine->live.len);
}

static void write_sample(struct machine *machine, int cpu, const struct captured *sample,
                         uint32_t pid, uint64_t period)
{
    struct outlet *outlet = &machine->samples[cpu];
    if (!machine->by_bpf) {
        ((uint64_t *)(sample->header + 1))[4] = period; /* after the id, ip, task and time */
        outlet_write(outlet, sample, pid);
        return;
    }
    if (outlet->rings != machine->board->cpus[cpu].rings) {
        outlet_close(outlet);
        *outlet = open_outlet(machine, (int)outlet->id, cpu, true);
    }
    outlet_write_pieces(outlet, sample, pid, &machine->board->cpus[cpu].shared, period);
}

/* Each sample is of any process, at any point of its program's run: no cache has it easy. */
static void run(struct machine *machine, long seconds, long churn)
{
    int64_t hz = (int64_t)machine->samples->event->attr.sample_freq, rate = hz * BOARD_CPUS;
    int64_t began = clock_monotonic(), replaced = 0, fed = 0, lag = 0;
    for (; fed < seconds * rate; fed++) {
        int64_t due = began + fed * SECOND / rate;
        wait_until(due);
        lag = MAX(lag, clock_monotonic() - due);
        uint32_t *pid = &machine->live.at[draw(machine, machine->live.len)];
        if (replaced * rate < fed * churn) {
            write_life(&machine->tasks[fed % BOARD_CPUS], PERF_RECORD_EXIT, *pid);
            *pid = spawn(machine);
            replaced++;
        }
        const captured_list *samples = &machine->programs.at[*pid % machine->programs.len].samples;
        write_sample(machine, (int)(fed % BOARD_CPUS), &samples->at[draw(machine, samples->len)],
                     *pid, SECOND / hz);
    }
    uint64_t dropped = 0, shortened = 0;
    for (int cpu = 0; cpu < BOARD_CPUS; cpu++) {
        dropped += machine->samples[cpu].event->lost + machine->board->cpus[cpu].shared.lost;
        shortened += machine->board->cpus[cpu].shared.shortened;
    }
    printf("{\"fed\": %" PRId64 ", \"dropped\": %" PRIu64 ", \"shortened\": %" PRIu64
           ", \"processes\": %u, \"lag_ns\": %" PRId64 ", \"ring_bytes\": %" PRIu64 "}\n",
           fed, dropped, shortened, machine->next_pid - FIRST_PID, lag, ring_bytes(machine));
}

static void obey(struct machine *machine, char *line)
{
    const char *verb = strsep(&line, " "), *first = strsep(&line, " "), *rest = strsep(&line, "\n");
    need(rest, "take an order without its two arguments");
    long number = strtol(first, NULL, 10), rate = strtol(rest, NULL, 10);
    if (strcmp(verb, "attach") == 0)
        attach(machine, (pid_t)number, rest);
    else if (strcmp(verb, "start") == 0 && machine->board && rate > 0)
        start(machine, number, rate);
    else if (strcmp(verb, "run") == 0 && machine->board && machine->live.len)
        run(machine, number, rate);
    else
        give_up("take this order now; the top of feeder.c lists them");
}

int main(int argc, char **argv)
{
    static struct machine machine;
    need(argc > 3, "start without a capture, SAMPLES and a COMMAND");
    machine.by_bpf = strcmp(argv[1], "bpf") == 0;
    /* Our memory holds raw stacks. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setlinebuf(stdout);
    size_t samples = 0, bytes = 0;
    for (int i = 3; i < argc; i++) {
        vec_add(&machine.programs, capture(argv[i], strtoul(argv[2], NULL, 10), machine.by_bpf));
        samples += vec_last(&machine.programs)->samples.len;
        vec_each(sample, &vec_last(&machine.programs)->samples)
            bytes += sample->stack_used;
    }
    printf("{\"samples\": %zu, \"stack_bytes\": %zu}\n", samples, bytes);
    for (char line[4096]; fgets(line, sizeof(line), stdin);)
        obey(&machine, line);
    return 0;
}
