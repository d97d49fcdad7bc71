/*
 * feeder SAMPLES COMMAND...: captures the shell commands, then plays a large machine to a daemon
 * that has stand_in.c. It answers the capture, and each of these lines, with a line of JSON:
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
    VEC(struct program) programs;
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
    vec_free(&machine->live);
    *machine = (struct machine){.programs = machine->programs, .next_pid = FIRST_PID};
}

static void attach(struct machine *machine, pid_t pid, const char *path)
{
    detach(machine);
    machine->board = board_open(path);
    AUTO_CLOSE int daemon = (int)syscall(SYS_pidfd_open, pid, 0);
    const struct perf_event_attr *ours = &machine->programs.at->attr;
    uint64_t ring_bytes = 0;
    for (int id = 0; id < BOARD_EVENTS; id++) {
        const struct board_event *event = &machine->board->events[id];
        const struct perf_event_attr *attr = &event->attr;
        ring_bytes += event->is_open ? event->ring_bytes : 0;
        if (!event->is_enabled || !event->output || (!attr->sample_freq && !attr->mmap2))
            continue;
        need(attr->mmap2 || (attr->freq && attr->sample_type == ours->sample_type &&
                             attr->sample_regs_user == ours->sample_regs_user &&
                             attr->sample_stack_user == ours->sample_stack_user),
             "give the daemon samples of the kind that it asks for");
        /* As in a recording that has run for a while, the rings do not wake in step. */
        (attr->mmap2 ? machine->tasks : machine->samples)[event->cpu] =
            outlet_open(daemon, machine->board, id, draw(machine, UINT32_MAX));
    }
    for (int cpu = 0; cpu < BOARD_CPUS; cpu++)
        need(machine->samples[cpu].event && machine->tasks[cpu].event, "find every CPU's rings");
    printf("{\"cpus\": %d, \"first_pid\": %d, \"ring_bytes\": %" PRIu64
           ", \"sample_ring\": %" PRIu64 ", \"task_ring\": %" PRIu64 "}\n",
           BOARD_CPUS, FIRST_PID, ring_bytes, machine->samples->size, machine->tasks->size);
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

/* The period comes after the id, the ip, the task and the time. */
static void set_period(struct machine *machine, uint64_t period)
{
    vec_each(program, &machine->programs)
        vec_each(sample, &program->samples)
            ((uint64_t *)(sample->header + 1))[4] = period;
}

/* Each sample is of any process, at any point of its program's run: no cache has it easy. */
static void run(struct machine *machine, long seconds, long churn)
{
    int64_t hz = (int64_t)machine->samples->event->attr.sample_freq, rate = hz * BOARD_CPUS;
    set_period(machine, SECOND / hz);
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
        outlet_write(&machine->samples[fed % BOARD_CPUS], &samples->at[draw(machine, samples->len)],
                     *pid);
    }
    uint64_t dropped = 0, dropped_tasks = 0;
    for (int cpu = 0; cpu < BOARD_CPUS; cpu++) {
        dropped += machine->samples[cpu].event->lost;
        dropped_tasks += machine->tasks[cpu].event->lost;
    }
    printf("{\"fed\": %" PRId64 ", \"dropped\": %" PRIu64 ", \"dropped_task_records\": %" PRIu64
           ", \"processes\": %u, \"lag_ns\": %" PRId64 "}\n",
           fed, dropped, dropped_tasks, machine->next_pid - FIRST_PID, lag);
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
    else if (strcmp(verb, "run") == 0 && machine->live.len)
        run(machine, number, rate);
    else
        give_up("take this order now; the top of feeder.c lists them");
}

int main(int argc, char **argv)
{
    static struct machine machine;
    need(argc > 2, "start without SAMPLES and a COMMAND");
    /* Our memory holds raw stacks. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setlinebuf(stdout);
    size_t samples = 0, bytes = 0;
    for (int i = 2; i < argc; i++) {
        vec_add(&machine.programs, capture(argv[i], strtoul(argv[1], NULL, 10)));
        samples += vec_last(&machine.programs)->samples.len;
        vec_each(sample, &vec_last(&machine.programs)->samples)
            bytes += sample->stack_used;
    }
    printf("{\"samples\": %zu, \"stack_bytes\": %zu}\n", samples, bytes);
    for (char line[4096]; fgets(line, sizeof(line), stdin);)
        obey(&machine, line);
    return 0;
}
