/*
 * discard HZ STACK_BYTES COMMAND...: the cheapest profiler there can be. It has the kernel take the
 * samples that pmcd would ask for, looks at none, and prints their number after the command's
 * output.
 */
#include <linux/perf_event.h>
#include <poll.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

enum { RING = 64 << 20 };
#ifdef __x86_64__
static const uint64_t registers = 0xff01ff;
#else
static const uint64_t registers = 0x1ffffffff;
#endif

static int open_event(pid_t child, long hz, long stack_bytes)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_freq = hz,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
        .freq = 1,
        .watermark = 1,
        .wakeup_watermark = RING / 4,
    };
    if (stack_bytes) {
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.exclude_callchain_user = 1;
        attr.sample_regs_user = registers;
        attr.sample_stack_user = stack_bytes;
    }
    return (int)syscall(SYS_perf_event_open, &attr, child, -1, -1, 0);
}

static long discard(struct perf_event_mmap_page *ring)
{
    long samples = 0;
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
    while (tail < head) {
        const struct perf_event_header *header =
            (const void *)((char *)ring + ring->data_offset + tail % RING);
        samples += header->type == PERF_RECORD_SAMPLE;
        tail += header->size;
    }
    __atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
    return samples;
}

int main(int argc, char **argv)
{
    int gate[2], status;
    if (argc < 4 || pipe(gate) < 0)
        return 2;
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        if (read(gate[0], &status, 1) == 1)
            execvp(argv[3], argv + 3);
        _exit(127);
    }
    int fd =
        open_event(child, number_argument(argc, argv, 1, 0), number_argument(argc, argv, 2, 0));
    struct perf_event_mmap_page *ring =
        mmap(NULL, sysconf(_SC_PAGESIZE) + RING, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED || write(gate[1], "", 1) != 1) {
        perror("discard");
        return 1;
    }
    long samples = 0;
    for (struct pollfd event = {fd, POLLIN, 0}; !(event.revents & POLLHUP);) {
        poll(&event, 1, -1);
        samples += discard(ring);
    }
    wait(&status);
    announce(samples);
    return status != 0;
}
