#include "pmu/ring.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/scope.h"

/* Rings are locked in memory. Together they may have this share of the machine's. */
enum { MEMORY_SHARE = 8 };
static atomic_uint_fast64_t locked_bytes;

uint64_t ring_locked_bytes(void)
{
    return locked_bytes;
}

static size_t page_size(void)
{
    return sysconf(_SC_PAGESIZE);
}

int ring_open_event(struct ring *ring, struct perf_event_attr attr, struct perf_place place,
                    uint64_t size)
{
    size = MAX(size, page_size());
    if (locked_bytes + size > sysconf(_SC_PHYS_PAGES) * page_size() / MEMORY_SHARE)
        return -ENOMEM;
    AUTO_CLOSE int fd = perf_open(&attr, place, -1);
    if (fd < 0)
        return fd;
    void *memory = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return errno == EPERM ? -ENOMEM : negative_errno();
    locked_bytes += size;
    *ring = (struct ring){.control = memory,
                          .data = (uint8_t *)memory + page_size(),
                          .size = size,
                          .fd = take_fd(&fd),
                          .cpu = place.cpu};
    return 0;
}

int ring_open(struct ring *ring, struct perf_place place, uint64_t size, uint32_t wake_bytes)
{
    struct perf_event_attr attr = perf_dummy();
    attr.disabled = attr.watermark = 1;
    attr.wakeup_watermark = wake_bytes;
    return ring_open_event(ring, attr, place, size);
}

void ring_close(struct ring *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, page_size() + ring->size);
    close(ring->fd);
    locked_bytes -= ring->size;
    *ring = (struct ring){0};
}

int ring_next(struct ring *ring, uint64_t head, uint8_t scratch[RING_LARGEST_RECORD],
              struct ring_record *record)
{
    uint64_t waiting = head - ring->tail, start = ring->tail & (ring->size - 1);
    if (!waiting)
        return 0;
    /* Records are multiples of 8 bytes, so a header never wraps. */
    struct cursor header = cursor_over(ring->data + start, MIN(waiting, ring->size - start));
    cursor_copy(&header, &record->header, sizeof(record->header));
    size_t size = record->header.size;
    if (size < sizeof(record->header) || size > waiting || waiting > ring->size || size % 8) {
        ring->tail = head;
        return -EBADMSG;
    }
    const uint8_t *bytes = ring->data + start;
    if (start + size > ring->size) {
        size_t before_end = ring->size - start;
        memcpy(scratch, bytes, before_end);
        memcpy(scratch + before_end, ring->data, size - before_end);
        bytes = scratch;
    }
    record->body = cursor_over(bytes + sizeof(record->header), size - sizeof(record->header));
    ring->tail += size;
    return 1;
}
