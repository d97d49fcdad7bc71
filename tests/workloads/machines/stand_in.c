/*
 * Preloaded, it makes perf_event_open follow the rules of $MACHINE. In the place of a hardware
 * event that those allow it opens a clock, so that rings, inheritance and times are the kernel's.
 *
 * MACHINE_WATCHDOG  if set, the NMI watchdog holds a counter
 * MACHINE_RATES     PMU:CONFIG=RATE@SHARE,...: events a nanosecond (else 1), and the share of its
 *                   time for which it has a counter
 * MACHINE_LOG       a file that gets a line for each hardware event that opens
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rules.h"

enum { MOST_FDS = 4096, LARGEST_GROUP = 64 };

static struct event {
    bool is_open;
    int leader;
    struct request request;
    double rate, share;
} events[MOST_FDS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static const struct machine *machine(void)
{
    for (size_t i = 0; i < sizeof(machines) / sizeof(*machines); i++)
        if (strcmp(machines[i].name, getenv("MACHINE") ?: "") == 0)
            return &machines[i];
    abort();
}

static bool is_event(int fd)
{
    return fd >= 0 && fd < MOST_FDS && events[fd].is_open;
}

/* With `another` added, unless that is NULL. */
static bool fits(int leader, const struct request *another, bool with_watchdog)
{
    const struct request *members[LARGEST_GROUP] = {another};
    size_t count = another != NULL;
    for (int fd = 0; fd < MOST_FDS && count < LARGEST_GROUP; fd++)
        if (events[fd].is_open && events[fd].leader == leader)
            members[count++] = &events[fd].request;
    return group_fits(machine(), members, count, with_watchdog);
}

/* A generic event is known by its type, on any kind of core. */
static void plant(struct event *event)
{
    const struct perf_event_attr *attr = &event->request.attr;
    char key[48];
    snprintf(key, sizeof(key), ",%u:%llx=", attr->type,
             is_generic(attr) ? (uint32_t)attr->config : attr->config);
    char *found = strstr(getenv("MACHINE_RATES") ?: "", key);
    if (found) {
        event->rate = strtod(found + strlen(key), &found);
        event->share = strtod(found + 1, NULL);
    }
    /* A task is taken to spend three quarters of its time on the big cores. */
    const struct core *core = event->request.core;
    if (core && core->cpu >= 0 && event->request.cpu < 0)
        event->share *= core->cpu ? 0.25 : 0.75;
}

static void note(const struct request *request, int leader)
{
    const struct perf_event_attr *attr = &request->attr;
    int log =
        open(getenv("MACHINE_LOG") ?: "/dev/null", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    char line[512];
    int length = snprintf(line, sizeof(line),
                          "{\"pmu\": %u, \"type\": %u, \"config\": %llu, \"config1\": %llu, "
                          "\"user\": %d, \"kernel\": %d, "
                          "\"host\": %d, \"guest\": %d, \"precise\": %d, \"period\": %llu, "
                          "\"freq\": %d, \"cpu\": %d, \"follows\": %d}\n",
                          request->pmu, is_generic(attr) ? attr->type : PERF_TYPE_RAW,
                          is_generic(attr) ? (uint32_t)attr->config : attr->config, attr->config1,
                          !attr->exclude_user, !attr->exclude_kernel, !attr->exclude_host,
                          !attr->exclude_guest, (int)attr->precise_ip, attr->sample_period,
                          (int)attr->freq, request->cpu, leader >= 0);
    if (write(log, line, length) != length)
        abort();
    REAL(close)(log);
}

static long open_event(const struct perf_event_attr *asked, int pid, int cpu, int leader,
                       long flags)
{
    struct event event = {true, leader, {.pid = pid, .cpu = cpu}, 1, 1};
    struct request *request = &event.request;
    memcpy(&request->attr, asked,
           asked->size && asked->size < sizeof(*asked) ? asked->size : sizeof(*asked));
    struct perf_event_attr attr = request->attr;
    if (attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_TRACEPOINT) {
        errno = check_event(machine(), request, is_event(leader) ? &events[leader].request : NULL);
        errno = errno ?: is_event(leader) && !fits(leader, request, false) ? EINVAL : 0;
        if (errno)
            return -1;
        plant(&event);
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_CPU_CLOCK;
        attr.config1 = attr.precise_ip = attr.exclude_idle = 0; /* x86 ignores the last */
        if (!attr.freq)
            attr.sample_period = (uint64_t)((double)attr.sample_period / event.rate);
    }
    attr.size = sizeof(attr);
    /* The machine may have more CPUs than this one. */
    long fd =
        REAL(syscall)(SYS_perf_event_open, &attr, pid, cpu < 0 ? cpu : cpu % 2, leader, flags);
    if (fd < 0 || fd >= MOST_FDS)
        return fd;
    event.leader = leader < 0 ? (int)fd : leader;
    events[fd] = event;
    if (request->pmu)
        note(request, leader);
    return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);
    if (number != SYS_perf_event_open)
        return REAL(syscall)(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
    pthread_mutex_lock(&lock);
    long result = open_event(first, (int)rest[0], (int)rest[1], (int)rest[2], rest[3]);
    pthread_mutex_unlock(&lock);
    return result;
}

ssize_t read(int fd, void *into, size_t size)
{
    ssize_t length = REAL(syscall)(SYS_read, fd, into, size);
    struct {
        uint64_t value, enabled, running;
    } *reading = into;
    if (!is_event(fd) || length < (ssize_t)sizeof(*reading) ||
        events[fd].request.attr.read_format & PERF_FORMAT_GROUP)
        return length;
    pthread_mutex_lock(&lock);
    struct event event = events[fd];
    double share = fits(event.leader, NULL, getenv("MACHINE_WATCHDOG")) ? event.share : 0;
    pthread_mutex_unlock(&lock);
    /* merge_sched_in and __perf_read in kernel/events/core.c. */
    if (share == 0 && event.request.attr.pinned)
        return 0;
    reading->value = (uint64_t)((double)reading->value * event.rate * share);
    reading->running = (uint64_t)((double)reading->running * share);
    return length;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int close(int fd)
{
    if (is_event(fd))
        events[fd].is_open = false;
    return (int)REAL(syscall)(SYS_close, fd);
}
