/* Rings, and the records in them. */
#include "unit/support.h"

#include <sys/sysmacros.h>

#include "pmu/record.h"

enum { RING_SIZE = 256 };

static uint8_t data[RING_SIZE], scratch[RING_LARGEST_RECORD];

static const uint64_t full_type = RECORD_BASE_TYPE | PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD |
                                  PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                                  PERF_SAMPLE_STACK_USER;

#define PAIR(first, second) ((uint64_t)(second) << 32 | (first))
#define ADD_WORDS(buffer, ...) \
    buffer_add(buffer, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static void put(uint64_t position, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        memcpy(&data[(position + i) % RING_SIZE], (const uint8_t *)bytes + i, 1);
}

TEST(records_come_back_whole_across_the_end)
{
    /* The counters wrap too. */
    uint64_t head = -UINT64_C(1024);
    struct perf_event_mmap_page control = {.data_tail = head};
    struct ring ring = {.control = &control, .data = data, .size = RING_SIZE, .tail = head};
    random_seed(1);
    for (uint32_t type = 0; type < 2000; type++) {
        uint8_t body[RING_SIZE];
        size_t size = 8 * random_below(RING_SIZE / 8);
        for (size_t i = 0; i < size; i++)
            body[i] = random_below(256);
        put(head, &(struct perf_event_header){.type = type, .size = size + 8}, 8);
        put(head + 8, body, size);
        head += size + 8;

        struct ring_record record;
        require(ring_next(&ring, head, scratch, &record) == 1);
        assert_int_equal(record.header.type, type);
        assert_int_equal(record.body.left, size);
        assert_memory_equal(record.body.at, body, size);
        assert_int_equal(ring_next(&ring, head, scratch, &record), 0);
        assert_int_equal(control.data_tail, head - size - 8);
        ring_release(&ring);
        assert_int_equal(control.data_tail, head);
    }
}

TEST(a_corrupt_header_skips_to_the_head)
{
    static const struct {
        uint16_t size, waiting;
    } cases[] = {{0, 64}, {4, 64}, {12, 64}, {72, 64}, {8, 4}, {65528, 65528}, {8, RING_SIZE + 8}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct ring ring = {.data = data, .size = RING_SIZE, .tail = RING_SIZE - 8};
        uint64_t head = ring.tail + cases[i].waiting;
        struct ring_record record;
        put(ring.tail, &(struct perf_event_header){.size = cases[i].size}, 8);
        assert_int_equal(ring_next(&ring, head, scratch, &record), -EBADMSG);
        assert_int_equal(ring_next(&ring, head, scratch, &record), 0);
    }
}

static void write_sample(struct buffer *body, uint64_t chain_length, uint64_t used)
{
    buffer_truncate(body, 0);
    ADD_WORDS(body, 77, 0xf1, PAIR(10, 11), 999, 5);
    ADD_WORDS(body, chain_length, PERF_CONTEXT_KERNEL, 0xf1, 0xf2, PERF_CONTEXT_USER, 0xa1);
    ADD_WORDS(body, PERF_SAMPLE_REGS_ABI_64);
    for (unsigned i = 0; i < ARCH_REGISTERS; i++)
        ADD_WORDS(body, 1000 + arch_register_of_perf(i));
    ADD_WORDS(body, 16, 0x51, 0x52, used);
}

static bool parse_sample(const void *body, size_t size, unsigned max_chain, struct sample *sample)
{
    struct ring_record record = {{PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL},
                                 cursor_over(body, size)};
    return record_parse_sample(&record, full_type, max_chain, sample, &(struct cursor){0});
}

TEST(a_sample_is_taken_apart)
{
    AUTO_BUFFER body = {0};
    struct sample sample;
    write_sample(&body, 5, 8);
    require(parse_sample(body.at, body.len, 4, &sample));
    assert_true(sample.pid == 10 && sample.tid == 11);
    assert_true(sample.time == 999 && sample.ip == 0xf1 && sample.weight == 5);
    assert_true(sample.in_kernel && !sample.in_guest && sample.user_abi == USER_64);
    assert_true(sample.kernel_chain.left == 16 && cursor_u64(&sample.kernel_chain) == 0xf1);
    assert_true(sample.user_chain.left == 8 && cursor_u64(&sample.user_chain) == 0xa1);
    assert_true(sample.user.stack.base == 1000 + ARCH_SP && sample.user.stack.size == 8);
    assert_int_equal(sample.user.stack.bytes[0], 0x51);
    assert_false(sample.chain_is_full || sample.user.copy_is_full);
    for (unsigned i = 0; i < ARCH_REGISTERS; i++)
        assert_int_equal(sample.user.registers[i], 1000 + i);

    write_sample(&body, 5, 16);
    require(parse_sample(body.at, body.len, 3, &sample));
    assert_true(sample.chain_is_full && sample.user.copy_is_full);
}

TEST(a_kernel_thread_has_no_user_part)
{
    const uint64_t body[] = {77, 0xf1, PAIR(2, 2), 999, 5, 0, PERF_SAMPLE_REGS_ABI_NONE, 0};
    struct sample sample;
    require(parse_sample(body, sizeof(body), 127, &sample));
    assert_true(sample.user_abi == USER_NONE && sample.user.stack.size == 0);
}

TEST(a_short_or_lying_sample_is_refused)
{
    AUTO_BUFFER body = {0};
    struct sample sample;
    write_sample(&body, 5, 8);
    for (size_t size = 0; size < body.len; size++) {
        AUTO_FREE void *exact = mem_copy(body.at, size);
        assert_false(parse_sample(exact, size, 127, &sample));
    }
    write_sample(&body, 5, 24);
    assert_false(parse_sample(body.at, body.len, 127, &sample));
    write_sample(&body, (UINT64_C(1) << 61) + 5, 8);
    assert_false(parse_sample(body.at, body.len, 127, &sample));
}

/* Parses the record cut to every length first. A cut one can look whole: its end is found by size.
 */
static struct task_event parse_task(uint32_t type, uint16_t misc, struct buffer *body)
{
    ADD_WORDS(body, PAIR(10, 11), 999, 77);
    struct task_event event;
    for (size_t size = 0; size < body->len; size++) {
        AUTO_FREE void *exact = mem_copy(body->at, size);
        if (record_parse_task(&(struct ring_record){{type, misc}, cursor_over(exact, size)},
                              &event)) {
            assert_true(size >= 24);
            free(event.map.path);
        }
    }
    require(record_parse_task(&(struct ring_record){{type, misc}, cursor_over(body->at, body->len)},
                              &event));
    assert_true(event.reporter == BY_PERF && event.time == 999);
    assert_true(event.pid == 20 && event.tid == 21);
    buffer_truncate(body, 0);
    return event;
}

TEST(task_records_are_taken_apart)
{
    AUTO_BUFFER body = {0};
    ADD_WORDS(&body, PAIR(20, 10), PAIR(21, 11), 998);
    struct task_event event = parse_task(PERF_RECORD_FORK, 0, &body);
    assert_true(event.type == TASK_FORK && event.parent_pid == 10 && event.parent_tid == 11);
    ADD_WORDS(&body, PAIR(20, 10), PAIR(21, 11), 998);
    assert_int_equal(parse_task(PERF_RECORD_EXIT, 0, &body).type, TASK_EXIT);

    ADD_WORDS(&body, PAIR(20, 21));
    buffer_add_string(&body, "longer than a comm can.");
    event = parse_task(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, &body);
    assert_int_equal(event.type, TASK_EXEC);
    assert_string_equal(event.comm, "longer than a c");
    ADD_WORDS(&body, PAIR(20, 21), 'x');
    assert_int_equal(parse_task(PERF_RECORD_COMM, 0, &body).type, TASK_RENAME);

    ADD_WORDS(&body, PAIR(20, 21), 0x1000, 0x2000, 0x300, PAIR(8, 1), 42, 0, 0);
    buffer_add_string(&body, "/bin/sh");
    event = parse_task(PERF_RECORD_MMAP2, 0, &body);
    AUTO_FREE char *path = event.map.path;
    assert_string_equal(path, "/bin/sh");
    assert_true(event.map.start == 0x1000 && event.map.end == 0x3000 && event.map.offset == 0x300);
    assert_true(event.map.device == makedev(8, 1) && event.map.inode == 42);
}

TEST(a_mapping_cannot_wrap_around)
{
    const uint64_t body[] = {PAIR(20, 21), UINT64_MAX, 2, 0, 0, 0, 0, 0, '/', 0, 999, 77};
    struct ring_record record = {{PERF_RECORD_MMAP2}, cursor_over(body, sizeof(body))};
    struct task_event event;
    assert_false(record_parse_task(&record, &event));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_whole_across_the_end),
        cmocka_unit_test(a_corrupt_header_skips_to_the_head),
        cmocka_unit_test(a_sample_is_taken_apart),
        cmocka_unit_test(a_kernel_thread_has_no_user_part),
        cmocka_unit_test(a_short_or_lying_sample_is_refused),
        cmocka_unit_test(task_records_are_taken_apart),
        cmocka_unit_test(a_mapping_cannot_wrap_around),
    };
    return cmocka_run_group_tests_name("records", tests, NULL, NULL);
}
