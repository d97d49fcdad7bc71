/* Records in a ring, at any place in it, through every parser of records. */
#include "fuzz/support.h"
#include "pmu/record.h"

enum { RING_SIZE = 1024, MAX_CHAIN = 4 };

static void add_words(struct cursor *in, unsigned count, struct buffer *out)
{
    while (count--)
        buffer_add_value(out, uint64_t, choose_number(in, 256));
}

static void add_sample(struct cursor *in, uint64_t sample_type, struct buffer *out)
{
    add_words(in, sample_type & PERF_SAMPLE_PERIOD ? 5 : 4, out);
    if (sample_type & PERF_SAMPLE_CALLCHAIN) {
        static const uint64_t entries[] = {1, PERF_CONTEXT_KERNEL, PERF_CONTEXT_USER,
                                           PERF_CONTEXT_GUEST};
        unsigned count = choose(in, 8);
        buffer_add_value(out, uint64_t, count);
        while (count--)
            buffer_add_value(out, uint64_t, entries[choose(in, LENGTH(entries))]);
    }
    if (sample_type & PERF_SAMPLE_REGS_USER) {
        unsigned abi = choose(in, 3);
        buffer_add_value(out, uint64_t, abi);
        add_words(in, abi ? ARCH_REGISTERS : 0, out);
    }
    if (sample_type & PERF_SAMPLE_STACK_USER) {
        unsigned words = choose(in, 8);
        buffer_add_value(out, uint64_t, words * 8);
        add_words(in, words ? words + 1 : 0, out);
    }
}

static void add_record(struct cursor *in, uint64_t sample_type, struct buffer *out)
{
    struct perf_event_header header = {.type = choose(in, PERF_RECORD_MAX), .misc = cursor_u16(in)};
    size_t start = out->len;
    buffer_extend(out, sizeof(header));
    if (header.type == PERF_RECORD_SAMPLE)
        add_sample(in, sample_type, out);
    else
        add_words(in, choose(in, 16), out);
    header.size = out->len - start;
    memcpy(out->at + start, &header, sizeof(header));
}

static void check_chain(struct cursor chain, const struct ring_record *record)
{
    require(chain.left % 8 == 0 && lies_within(chain.at, chain.left, record->body));
    while (chain.left)
        require(cursor_u64(&chain) < PERF_CONTEXT_MAX);
}

static void check_record(const struct ring_record *record, uint64_t sample_type)
{
    struct sample sample;
    if (record_parse_sample(record, sample_type, MAX_CHAIN, &sample, &(struct cursor){0})) {
        require(sample.time == record_sample_time(record) && sample.time >= 0);
        require(lies_within(sample.user.stack.bytes, sample.user.stack.size, record->body));
        check_chain(sample.kernel_chain, record);
        check_chain(sample.user_chain, record);
    }
    struct task_event event = {0};
    if (record_parse_task(record, &event)) {
        require(event.time >= 0 && memchr(event.comm, 0, sizeof(event.comm)));
        require(event.type != TASK_MAP || (event.map.path && event.map.start < event.map.end));
        free(event.map.path);
    }
    struct group_reading group;
    if (record_parse_group(record, &group))
        require(lies_within(group.values.at, group.values.left, record->body));
    struct exit_reading report;
    if (record_parse_exit_reading(record, &report))
        require(report.origin.time >= 0);
    record_lost_count(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t scratch[RING_LARGEST_RECORD];
    struct cursor in = cursor_over(data, size);
    uint64_t sample_type = cursor_u16(&in), first = (uint64_t)(int8_t)cursor_u8(&in) * 8;
    AUTO_BUFFER written = {0};
    for (unsigned count = choose(&in, 6); count; count--)
        add_record(&in, sample_type, &written);
    bool intact = !damage(&in, &written) && written.len <= RING_SIZE;

    AUTO_FREE uint8_t *memory = mem_zeroed(1, RING_SIZE);
    for (size_t i = 0; i < written.len; i++)
        memory[(first + i) % RING_SIZE] = written.at[i];
    struct ring ring = {.data = memory, .size = RING_SIZE, .tail = first};
    uint64_t head = first + written.len;
    struct ring_record record;
    int result;
    for (size_t at = 0; (result = ring_next(&ring, head, scratch, &record)) > 0;) {
        size_t body_size = record.body.left;
        require(record.header.size == sizeof(record.header) + body_size);
        at += record.header.size;
        require(at <= written.len && ring.tail == first + at);
        require(memcmp(record.body.at, written.at + at - body_size, body_size) == 0);
        AUTO_FREE void *body = mem_copy(record.body.at, body_size);
        record.body.at = body;
        check_record(&record, sample_type);
    }
    require(ring.tail == head && (result == 0 || !intact));
    return 0;
}
