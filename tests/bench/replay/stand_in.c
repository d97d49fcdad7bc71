/*
 * Linked into the real daemon with --wrap, this shows it BOARD_CPUS CPUs. An event on one of them
 * is an eventfd, and its ring is shared memory for the feeder to fill. The BPF program is loaded,
 * but the feeder writes in its place. All else is the kernel's.
 */
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/mem.h"
#include "base/scope.h"
#include "bench/replay/board.h"
#include "bpf/program.h"
#include "pmu/perf.h"

#define WRAPPED(function) __typeof__(function) __real_##function, __wrap_##function
WRAPPED(perf_cpus);
WRAPPED(perf_open);
WRAPPED(perf_read);
WRAPPED(mmap);
WRAPPED(ioctl);
WRAPPED(epoll_ctl);
WRAPPED(close);
WRAPPED(capture_program_set_ring);
WRAPPED(capture_program_cpu);

static struct board *_Atomic board;

/* NULL for an ordinary descriptor. */
static struct board_event *event_of(int fd)
{
    return board && fd >= 0 && fd < BOARD_EVENTS && board->events[fd].is_open ? &board->events[fd]
                                                                              : NULL;
}

int __wrap_perf_cpus(const char *which, id_list *cpus, struct error *error)
{
    AUTO_FREE char *list = mem_printf("0-%d", BOARD_CPUS - 1);
    cpus->len = 0;
    return units_parse_list(which, list, UINT16_MAX, cpus, error);
}

int __wrap_perf_open(struct perf_event_attr *attr, struct perf_place place, int group)
{
    if (place.cpu < 0)
        return __real_perf_open(attr, place, group);
    board = board ?: board_open(getenv(BOARD_VARIABLE));
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    need(fd >= 0 && fd < BOARD_EVENTS, "stand in for another event");
    board->events[fd] = (struct board_event){*attr, true, !attr->disabled, place.cpu};
    return fd;
}

bool __wrap_perf_read(int fd, struct perf_reading *reading)
{
    const struct board_event *event = event_of(fd);
    if (!event)
        return __real_perf_read(fd, reading);
    *reading = (struct perf_reading){.lost = event->lost};
    return true;
}

/* Like the kernel's, a ring is resident from the start. */
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct board_event *event = event_of(fd);
    if (!event)
        return __real_mmap(address, size, protection, flags, fd, offset);
    event->memory = memfd_create("ring", MFD_CLOEXEC);
    event->ring_bytes = size;
    need(ftruncate(event->memory, (off_t)size) == 0, "make a ring");
    return __real_mmap(address, size, protection, flags | MAP_POPULATE, event->memory, offset);
}

int __wrap_ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    struct board_event *event = event_of(fd);
    if (!event)
        return __real_ioctl(fd, request, argument);
    if (request == PERF_EVENT_IOC_ID)
        *(uint64_t *)argument = fd;
    else if (request == PERF_EVENT_IOC_SET_OUTPUT)
        event->output = (int)(intptr_t)argument;
    else if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
        event->is_enabled = request == PERF_EVENT_IOC_ENABLE;
    else if (request != PERF_EVENT_IOC_SET_BPF)
        give_up("stand in for this ioctl");
    return 0;
}

/* A perf ring polls as readable once for each wake-up, whether or not it is then read. */
int __wrap_epoll_ctl(int epoll, int operation, int fd, struct epoll_event *wanted)
{
    if (!wanted || !event_of(fd))
        return __real_epoll_ctl(epoll, operation, fd, wanted);
    return __real_epoll_ctl(epoll, operation, fd,
                            &(struct epoll_event){wanted->events | EPOLLET, wanted->data});
}

int __wrap_close(int fd)
{
    struct board_event *event = event_of(fd);
    if (event) {
        event->is_enabled = false;
        event->is_open = false;
        if (event->ring_bytes)
            __real_close(event->memory);
    }
    return __real_close(fd);
}

int __wrap_capture_program_set_ring(struct capture_program *program, int cpu, int fd, uint64_t size)
{
    (void)program;
    board->cpus[cpu].shared.capacity = size;
    board->cpus[cpu].ring = fd;
    board->cpus[cpu].rings++;
    return 0;
}

volatile struct capture_cpu *__wrap_capture_program_cpu(const struct capture_program *program,
                                                        int cpu)
{
    (void)program;
    return &board->cpus[cpu].shared;
}
