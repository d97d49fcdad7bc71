/* The parsers of /proc and of the connector's messages. */
#include "unit/support.h"

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <sys/sysmacros.h>

#include "system/procfs.h"
#include "track/connector.h"

#define STAT_FIELDS "41 7 7 0 -1 4194560 10 11 12 13 300 45 16 17 20 -5 3 0 "

TEST(stat_takes_any_name)
{
    static const char *const names[] = {
        "sh", "x) R 1 (y", "", ")", "((", "a\nb c", "kworker/u8:2-events_unbound"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_FREE char *text = mem_printf("7 (%s) S " STAT_FIELDS "987654 1 2\n", names[i]);
        AUTO_FREE char *comm = mem_strndup(names[i], COMM_SIZE - 1);
        struct proc_stat stat;
        require(procfs_parse_stat(over_text(text), &stat));
        assert_string_equal(stat.comm, comm);
        assert_int_equal(stat.state, 'S');
        assert_false(stat.dead);
        assert_int_equal(stat.parent_pid, 41);
        assert_int_equal(stat.cpu_ticks, 345);
        assert_int_equal(stat.threads, 3);
        assert_int_equal(stat.start_ticks, 987654);
    }
}

TEST(stat_must_be_whole)
{
    static const char text[] = "7 (sh) Z " STAT_FIELDS "9";
    struct proc_stat stat;
    for (size_t size = 0; size < strlen(text); size++) {
        AUTO_FREE char *copy = mem_copy(text, size);
        assert_false(procfs_parse_stat(cursor_over(copy, size), &stat));
    }
    require(procfs_parse_stat(over_text(text), &stat));
    assert_true(stat.dead);
    assert_false(procfs_parse_stat(over_text("7 (sh) S " STAT_FIELDS "99999999999999999"), &stat));
}

TEST(status_is_not_fooled_by_the_name)
{
    struct proc_status status;
    require(procfs_parse_status(
        over_text("Name:\tUid: 0\nTgid:\t12\nPid:\t13\nUid:\t1000\t0\t0\t0\n"), &status));
    assert_int_equal(status.pid, 12);
    assert_int_equal(status.uid, 1000);
    assert_false(procfs_parse_status(over_text("Tgid:\t12\n"), &status));
    assert_false(procfs_parse_status(over_text("Uid:\t0\n"), &status));
}

TEST(cgroup_prefers_the_unified_hierarchy)
{
    AUTO_FREE char *both = procfs_parse_cgroup(over_text("1:name=systemd:/old\n0::/a:b c\n"));
    AUTO_FREE char *old = procfs_parse_cgroup(over_text("2:cpu:/x\n1:name=systemd:/old\n"));
    assert_string_equal(both, "/a:b c");
    assert_string_equal(old, "/old");
    assert_null(procfs_parse_cgroup(over_text("2:cpu:/x\n")));
}

TEST(maps_yield_only_code)
{
    struct cursor text = over_text("1000-2000 r--p 00000000 fe:01 5    /data\n"
                                   "2000-3a00 r-xp 0001f000 103:0a 77   /my app\\012x (deleted)\n"
                                   "nonsense\n"
                                   "4000-5000 r-xp\n"
                                   "7f0000000000-7f0000001000 rwxp 00000000 00:00 0 ");
    struct map_record record;
    require(procfs_next_code(&text, &record));
    AUTO_FREE char *path = record.path;
    procfs_trim_deleted(path);
    assert_string_equal(path, "/my app\nx");
    assert_int_equal(record.start, 0x2000);
    assert_int_equal(record.end, 0x3a00);
    assert_int_equal(record.offset, 0x1f000);
    assert_int_equal(record.device, makedev(0x103, 10));
    assert_int_equal(record.inode, 77);

    require(procfs_next_code(&text, &record));
    AUTO_FREE char *anonymous = record.path;
    assert_string_equal(anonymous, "");
    assert_int_equal(record.start, 0x7f0000000000);
    assert_false(procfs_next_code(&text, &record));
}

static bool parse(struct proc_event raw, uint32_t index, size_t missing, struct task_event *event)
{
    AUTO_BUFFER message = {0};
    buffer_add(&message, &(struct nlmsghdr){0}, NLMSG_HDRLEN);
    buffer_add(&message, &(struct cn_msg){.id = {index, CN_VAL_PROC}, .len = sizeof(raw)},
               sizeof(struct cn_msg));
    buffer_add(&message, &raw, sizeof(raw));
    return connector_parse(cursor_over(message.at, message.len - missing), event);
}

TEST(connector_tells_threads_from_processes)
{
    struct proc_event raw = {
        .what = PROC_EVENT_FORK,
        .timestamp_ns = 99,
        .event_data.fork = {
            .parent_pid = 11, .parent_tgid = 10, .child_pid = 20, .child_tgid = 20}};
    struct task_event event;
    require(parse(raw, CN_IDX_PROC, 0, &event));
    assert_true(event.type == TASK_FORK && event.reporter == BY_CONNECTOR && event.time == 99);
    assert_true(event.pid == 20 && event.tid == 20);
    assert_true(event.parent_pid == 10 && event.parent_tid == 11);

    raw.event_data.fork.child_pid = 21;
    require(parse(raw, CN_IDX_PROC, 0, &event));
    assert_true(event.pid == 20 && event.tid == 21 && event.parent_pid == 20);
}

TEST(connector_gives_statuses_and_uids)
{
    struct proc_event raw = {.what = PROC_EVENT_EXIT, .event_data.exit = {21, 20, 3 << 8}};
    struct task_event event;
    require(parse(raw, CN_IDX_PROC, 0, &event));
    assert_true(event.type == TASK_EXIT && event.pid == 20 && event.tid == 21);
    assert_int_equal(event.value, 3 << 8);

    raw = (struct proc_event){.what = PROC_EVENT_UID, .event_data.id = {21, 20, {1000}, {0}}};
    require(parse(raw, CN_IDX_PROC, 0, &event));
    assert_true(event.type == TASK_UID && event.value == 1000);
}

TEST(connector_refuses_the_rest)
{
    struct proc_event raw = {.what = PROC_EVENT_EXEC};
    struct task_event event;
    assert_true(parse(raw, CN_IDX_PROC, 0, &event));
    for (size_t missing = 1; missing <= NLMSG_HDRLEN + sizeof(struct cn_msg) + sizeof(raw);
         missing++)
        assert_false(parse(raw, CN_IDX_PROC, missing, &event));
    assert_false(parse(raw, CN_IDX_PROC + 1, 0, &event));
    assert_false(parse((struct proc_event){.what = PROC_EVENT_SID}, CN_IDX_PROC, 0, &event));
    raw.timestamp_ns = UINT64_MAX;
    assert_false(parse(raw, CN_IDX_PROC, 0, &event));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_takes_any_name),
        cmocka_unit_test(stat_must_be_whole),
        cmocka_unit_test(status_is_not_fooled_by_the_name),
        cmocka_unit_test(cgroup_prefers_the_unified_hierarchy),
        cmocka_unit_test(maps_yield_only_code),
        cmocka_unit_test(connector_tells_threads_from_processes),
        cmocka_unit_test(connector_gives_statuses_and_uids),
        cmocka_unit_test(connector_refuses_the_rest),
    };
    return cmocka_run_group_tests_name("sources", tests, NULL, NULL);
}
