#include "bench/replay/outlet.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/scope.h"

/* RECORD_BASE_TYPE, as a sample begins and as any other record ends. */
struct sample_start {
    uint64_t id, ip;
    uint32_t pid, tid;
    int64_t time;
};
struct record_end {
    uint32_t pid, tid;
    int64_t time;
    uint64_t id;
};

struct outlet outlet_open(int daemon, struct board *board, int id, int owner_id, uint64_t phase)
{
    const struct board_event *owner = &board->events[owner_id];
    AUTO_CLOSE int memory = (int)syscall(SYS_pidfd_getfd, daemon, owner->memory, 0);
    int wake = (int)syscall(SYS_pidfd_getfd, daemon, owner_id, 0);
    uint8_t *ring =
        mmap(NULL, owner->ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
    need(wake >= 0 && ring != MAP_FAILED, "reach a ring of its daemon");
    uint64_t page = sysconf(_SC_PAGESIZE), size = owner->ring_bytes - page;
    uint64_t watermark = MIN(owner->attr.wakeup_watermark, size);
    need(owner->attr.watermark && watermark, "wake its daemon other than by a count of bytes");
    return (struct outlet){.event = &board->events[id],
                           .id = id,
                           .control = (struct perf_event_mmap_page *)ring,
                           .data = ring + page,
                           .size = size,
                           .watermark = watermark,
                           .woken_at = -(phase % watermark),
                           .wake = wake};
}

void outlet_close(struct outlet *outlet)
{
    munmap(outlet->control, outlet->data + outlet->size - (uint8_t *)outlet->control);
    close(outlet->wake);
}

/* `offset` counts from the head. */
static void put(struct outlet *outlet, size_t offset, const void *bytes, size_t size)
{
    size_t start = (outlet->head + offset) & (outlet->size - 1);
    size_t before_end = MIN(size, outlet->size - start);
    memcpy(outlet->data + start, bytes, before_end);
    memcpy(outlet->data, (const uint8_t *)bytes + before_end, size - before_end);
}

static void put_record(struct outlet *outlet, const struct captured *record, struct record_end who)
{
    const struct perf_event_header *header = record->header;
    put(outlet, 0, header, record->size);
    put(outlet, header->size - record->tail, (const uint8_t *)header + record->size, record->tail);
    if (header->type == PERF_RECORD_SAMPLE) {
        uint64_t ip = ((const struct sample_start *)(header + 1))->ip;
        struct sample_start start = {who.id, ip, who.pid, who.tid, who.time};
        put(outlet, sizeof(*header), &start, sizeof(start));
    } else {
        put(outlet, header->size - sizeof(who), &who, sizeof(who));
    }
    if (header->type == PERF_RECORD_COMM || header->type == PERF_RECORD_MMAP2)
        put(outlet, sizeof(*header), &who, sizeof(who.pid) + sizeof(who.tid));
    outlet->head += header->size;
}

void outlet_write(struct outlet *outlet, const struct captured *record, uint32_t pid)
{
    struct record_end who = {pid, pid, clock_monotonic(), outlet->id};
    struct {
        struct perf_event_header header;
        uint64_t id, count;
        struct record_end end;
    } loss = {{PERF_RECORD_LOST, 0, sizeof(loss)}, outlet->id, outlet->unreported};
    uint64_t used = outlet->head - __atomic_load_n(&outlet->control->data_tail, __ATOMIC_ACQUIRE);
    if (used + record->header->size + (loss.count ? sizeof(loss) : 0) >= outlet->size) {
        outlet->unreported++;
        outlet->event->lost++;
        return;
    }
    if (loss.count)
        put_record(outlet, &(struct captured){&loss.header, sizeof(loss)}, who);
    outlet->unreported = 0;
    put_record(outlet, record, who);
    __atomic_store_n(&outlet->control->data_head, outlet->head, __ATOMIC_RELEASE);

    /* The kernel goes by what it has written, however much of that has been read. */
    if (outlet->head - outlet->woken_at > outlet->watermark) {
        outlet->woken_at += outlet->watermark;
        eventfd_write(outlet->wake, 1);
    }
}

void outlet_write_pieces(struct outlet *outlet, const struct captured *sample, uint32_t pid,
                         struct capture_cpu *cpu, uint64_t period)
{
    uint64_t needed = outlet->head - __atomic_load_n(&outlet->control->data_tail, __ATOMIC_ACQUIRE);
    cpu->shortened += sample->stack_used > (outlet->size - needed) / 2;
    for (const struct captured *each = sample; each; each = each->next)
        needed += each->header->size;
    if (needed >= outlet->size) {
        cpu->last_lost_time = clock_monotonic();
        cpu->lost++;
        return;
    }
    for (const struct captured *each = sample; each; each = each->next) {
        struct capture_piece piece;
        memcpy(&piece, each->piece, sizeof(piece));
        piece.event_id = outlet->id;
        piece.period = period;
        piece.written = cpu->written += each->header->size;
        memcpy(each->piece, &piece, sizeof(piece));
        outlet_write(outlet, each, pid);
    }
}
