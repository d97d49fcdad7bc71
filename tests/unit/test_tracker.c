/* Replays what the kernel reports, with a directory standing in for /proc. */
#include "unit/support.h"

#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "pipeline/publisher.h"
#include "track/tracker.h"

enum { SHELL = 100, CHILD = 200, WORKER = 201, CODE = 0x10000 };

static char *proc;
static struct row_ids ids;
static struct tracker tracker;
static struct publisher publisher;
static int64_t now;

/* Returns the event's time. */
static int64_t say(enum reporter reporter, struct task_event event)
{
    event.reporter = reporter;
    event.time = now += 10;
    tracker_queue(&tracker, event);
    return now;
}

static void say_fork(enum reporter reporter, uint32_t parent, uint32_t pid, uint32_t tid)
{
    say(reporter, (struct task_event){TASK_FORK, .pid = pid, .tid = tid, .parent_pid = parent,
                                      .parent_tid = parent});
}

static void say_exec(enum reporter reporter, uint32_t pid, const char *comm)
{
    struct task_event event = {TASK_EXEC, .pid = pid, .tid = pid};
    text_copy(event.comm, sizeof(event.comm), comm);
    say(reporter, event);
}

static void say_map(uint32_t pid, const char *path)
{
    say(BY_PERF, (struct task_event){TASK_MAP, .pid = pid, .tid = pid,
                                     .map = {CODE, 2 * CODE, .path = mem_strdup(path)}});
}

static void say_exit(enum reporter reporter, uint32_t pid, uint32_t tid, uint32_t status)
{
    say(reporter, (struct task_event){TASK_EXIT, .pid = pid, .tid = tid, .value = status});
}

static void fork_by_both(uint32_t parent, uint32_t pid, uint32_t tid)
{
    say_fork(BY_CONNECTOR, parent, pid, tid);
    say_fork(BY_PERF, parent, pid, tid);
}

static void exec_by_both(uint32_t pid, const char *path)
{
    say_exec(BY_PERF, pid, text_basename(path));
    say_map(pid, path);
    say_exec(BY_CONNECTOR, pid, "");
}

static void exit_by_both(uint32_t pid, uint32_t tid, uint32_t status)
{
    say_exit(BY_PERF, pid, tid, 0);
    say_exit(BY_CONNECTOR, pid, tid, status);
}

static void write_proc(uint32_t pid, const char *file, const char *text)
{
    AUTO_FREE char *path = mem_printf("%u/%s", pid, file);
    scratch_write(proc, path, text);
}

static void show_in_proc(uint32_t pid, uint32_t parent, const char *exe, int64_t start_ticks)
{
    AUTO_FREE char *stat_path = mem_printf("task/%u/stat", pid), *link = mem_printf("%u/exe", pid);
    AUTO_FREE char *stat = mem_printf("%u (%s) S %u 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 %lld 0\n",
                                      pid, text_basename(exe), parent, (long long)start_ticks);
    AUTO_FREE char *status = mem_printf("Tgid:\t%u\nUid:\t1000\n", pid);
    AUTO_FREE char *maps = mem_printf("%x-%x r-xp 0 00:00 0 %s\n", CODE, 2 * CODE, exe);
    write_proc(pid, stat_path, stat);
    write_proc(pid, "status", status);
    write_proc(pid, "maps", maps);
    write_proc(pid, "cgroup", "0::/test\n");
    write_proc(pid, "cmdline", "secret");
    assert_int_equal(symlinkat(exe, tracker.context.proc, link), 0);
}

static struct image *image_at(uint32_t pid, int64_t time)
{
    tracker_advance(&tracker, now);
    return tracker_find(&tracker, pid, pid, time)->image;
}

static const char *code_at(uint32_t pid, int64_t time)
{
    const struct mapping *mapping = space_find(&image_at(pid, time)->space, CODE, time);
    return mapping ? mapping->module->path : "nothing";
}

static int compare_rows(const void *a, const void *b)
{
    return COMPARE(((const struct process_row *)a)->id, ((const struct process_row *)b)->id);
}

/* The changed rows as "id:comm<parent^previous=code". One that ended with no code has a ".". */
static void assert_rows(const char *expected)
{
    struct batch *batch = NEW(struct batch);
    AUTO_BUFFER text = {0};
    tracker_advance(&tracker, now);
    publisher_publish(&publisher, 0, batch);
    vec_sort(&batch->processes, compare_rows);
    vec_each(row, &batch->processes) {
        buffer_printf(&text, "%s%d:%s<%d", text.len ? " " : "", (int)row->id, row->comm,
                      (int)row->parent_id);
        if (row->previous_id)
            buffer_printf(&text, "^%d", (int)row->previous_id);
        if (row->exit_code != UNKNOWN)
            buffer_printf(&text, "=%d", row->exit_code);
        else if (row->ended_ns)
            buffer_add_text(&text, ".");
    }
    batch_free(batch);
    assert_string_equal(buffer_text(&text), expected);
}

static void forget_module(void *context, uint64_t serial)
{
    (void)context, (void)serial;
}

static int set_up(void **state)
{
    (void)state;
    proc = scratch_new();
    int fd = open(proc, O_PATH | O_CLOEXEC);
    ids = (struct row_ids){0};
    publisher = (struct publisher){&tracker.table, &ids.task};
    tracker =
        (struct tracker){.table = {&ids.process, &ids.thread},
                         .context = {&tracker.table, fd, catalog_new(fd, forget_module, NULL)},
                         .follows_forks = true};
    /* A scan reads the real clock, and must come after the events. */
    now = clock_monotonic() - MILLISECOND;
    exec_by_both(SHELL, "/none/sh");
    assert_rows("1:sh<0");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    publisher_release(&publisher);
    tracker_free(&tracker);
    catalog_free(tracker.context.catalog);
    close(tracker.context.proc);
    scratch_remove(proc);
    return 0;
}

static void live_a_life(enum reporter first, enum reporter second)
{
    say_fork(first, SHELL, CHILD, CHILD);
    say_fork(second, SHELL, CHILD, CHILD);
    int64_t forked = now;
    exec_by_both(CHILD, "/none/cc");
    say_exit(first, CHILD, CHILD, 3 << 8);
    say_exit(second, CHILD, CHILD, 3 << 8);
    assert_rows("2:sh<1. 3:cc<1^2=3");
    assert_int_equal(ids.thread, 3);
    assert_string_equal(code_at(CHILD, forked), "/none/sh");
    assert_string_equal(code_at(CHILD, now), "/none/cc");
    assert_string_equal(image_at(CHILD, now)->exe, "/none/cc");
}

TEST(perf_speaks_first)
{
    live_a_life(BY_PERF, BY_CONNECTOR);
}

TEST(the_connector_speaks_first)
{
    live_a_life(BY_CONNECTOR, BY_PERF);
}

TEST(events_apply_by_time_and_up_to_the_cutoff)
{
    fork_by_both(SHELL, CHILD, CHILD);
    int64_t cutoff = now;
    exec_by_both(CHILD, "/none/cc");
    exit_by_both(CHILD, CHILD, SIGKILL);
    for (size_t low = 0, high = tracker.queue.len - 1; low < high; low++, high--) {
        struct task_event event = tracker.queue.at[low];
        tracker.queue.at[low] = tracker.queue.at[high];
        tracker.queue.at[high] = event;
    }
    tracker_advance(&tracker, cutoff);
    assert_int_equal(ids.process, 2);
    assert_rows("2:sh<1. 3:cc<1^2=137");
}

TEST(the_connector_is_silent)
{
    say_fork(BY_PERF, SHELL, CHILD, CHILD);
    say_exec(BY_PERF, CHILD, "cc");
    say_exit(BY_PERF, CHILD, CHILD, 0);
    say_fork(BY_PERF, SHELL, CHILD, CHILD);
    assert_rows("2:sh<1. 3:cc<1^2. 4:sh<1");
}

TEST(perf_is_silent)
{
    show_in_proc(CHILD, SHELL, "/none/cc", 0);
    say_fork(BY_CONNECTOR, SHELL, CHILD, CHILD);
    say_exec(BY_CONNECTOR, CHILD, "");
    say_exit(BY_CONNECTOR, CHILD, CHILD, 1 << 8);
    assert_rows("2:sh<1. 3:cc<1^2=1");
    assert_string_equal(code_at(CHILD, now), "/none/cc");
}

TEST(strangers_are_ignored)
{
    show_in_proc(CHILD, 1, "/none/cc", 0);
    say_fork(BY_CONNECTOR, 1, CHILD, CHILD);
    say_exec(BY_CONNECTOR, CHILD, "");
    say_exit(BY_CONNECTOR, CHILD, CHILD, 0);
    assert_rows("");
}

TEST(a_late_exit_goes_to_the_pids_former_owner)
{
    fork_by_both(SHELL, CHILD, CHILD);
    int64_t first_life = now;
    say_exit(BY_PERF, CHILD, CHILD, 0);
    fork_by_both(SHELL, CHILD, CHILD);
    say_exit(BY_CONNECTOR, CHILD, CHILD, 5 << 8);
    assert_rows("2:sh<1=5 3:sh<1");
    assert_int_equal(image_at(CHILD, first_life)->id, 2);
    assert_int_equal(image_at(CHILD, now)->id, 3);
    exit_by_both(CHILD, CHILD, 6 << 8);
    assert_rows("2:sh<1=5 3:sh<1=6");
}

TEST(a_thread_execs)
{
    fork_by_both(SHELL, CHILD, CHILD);
    fork_by_both(CHILD, CHILD, WORKER);
    exit_by_both(CHILD, CHILD, 0);
    exec_by_both(CHILD, "/none/cc");
    assert_rows("2:sh<1. 3:cc<1^2");
    assert_true(table_thread(&tracker.table, WORKER)->ended);
    exit_by_both(CHILD, CHILD, 2 << 8);
    assert_rows("3:cc<1^2=2");
}

TEST(the_leader_exits_first)
{
    fork_by_both(SHELL, SHELL, WORKER);
    exit_by_both(SHELL, SHELL, 0);
    assert_rows("");
    exit_by_both(SHELL, WORKER, 7 << 8);
    assert_rows("1:sh<0=7");
}

TEST(a_setuid_exec_is_no_exit)
{
    show_in_proc(CHILD, SHELL, "/none/su", 0);
    fork_by_both(SHELL, CHILD, CHILD);
    say_exit(BY_PERF, CHILD, CHILD, 0);
    say_exec(BY_CONNECTOR, CHILD, "");
    assert_rows("2:sh<1. 3:su<1^2");
    assert_int_equal(tracker.detached, 1);
    say_exit(BY_CONNECTOR, CHILD, CHILD, 4 << 8);
    assert_rows("3:su<1^2=4");
}

TEST(samples_keep_the_name_of_their_time)
{
    int64_t renamed =
        say(BY_PERF, (struct task_event){TASK_RENAME, .pid = SHELL, .tid = SHELL, .comm = "new"});
    assert_rows("1:new<0");
    struct thread *thread = tracker_find(&tracker, SHELL, SHELL, now);
    struct batch *batch = NEW(struct batch);
    assert_int_equal(publisher_task(&publisher, thread, renamed, NULL, batch), 1);
    assert_int_equal(publisher_task(&publisher, thread, renamed - 1, NULL, batch), 2);
    assert_int_equal(publisher_task(&publisher, thread, renamed + 1, NULL, batch), 1);
    require(batch->tasks.len == 2);
    assert_string_equal(batch->tasks.at[0].comm, "new");
    assert_string_equal(batch->tasks.at[1].comm, "sh");
    batch_free(batch);
}

TEST(arguments_are_kept_only_for_the_command)
{
    tracker.table.command_pid = CHILD;
    for (uint32_t pid = CHILD; pid <= CHILD + 1; pid++) {
        show_in_proc(pid, SHELL, "/none/cc", 0);
        fork_by_both(SHELL, pid, pid);
        exec_by_both(pid, "/none/cc");
    }
    assert_string_equal(image_at(CHILD, now)->args, "secret");
    const struct image *other = image_at(CHILD + 1, now);
    assert_null(other->args);
    assert_string_equal(other->cgroup, "/test");
    assert_int_equal(other->uid, 1000);
}

TEST(a_move_is_noticed_unless_it_came_with_an_exec)
{
    show_in_proc(CHILD, SHELL, "/none/cc", 0);
    fork_by_both(SHELL, CHILD, CHILD);
    exec_by_both(CHILD, "/none/cc");
    const struct image *first = image_at(CHILD, now);
    write_proc(CHILD, "cgroup", "0::/moved\n");
    assert_string_equal(image_at(CHILD, now)->cgroup, "/test");
    assert_string_equal(image_at(CHILD, now + 60 * SECOND)->cgroup, "/moved");

    write_proc(CHILD, "cgroup", "0::/next\n");
    image_at(CHILD, now + 120 * SECOND);
    exec_by_both(CHILD, "/none/ld");
    assert_string_equal(image_at(CHILD, now)->cgroup, "/next");
    assert_string_equal(first->cgroup, "/moved");
}

TEST(a_cgroup_that_was_read_too_late_is_unknown)
{
    show_in_proc(CHILD, SHELL, "/none/ld", 0);
    exec_by_both(CHILD, "/none/cc");
    const struct image *first = image_at(CHILD, now);
    exec_by_both(CHILD, "/none/ld");
    assert_string_equal(image_at(CHILD, now)->cgroup, "/test");
    assert_null(first->cgroup);
}

TEST(what_a_cgroup_measured_was_in_it)
{
    tracker.table.cgroup = "/unit";
    for (uint32_t pid = CHILD; pid <= CHILD + 1; pid++) {
        show_in_proc(pid, SHELL, "/none/cc", 0);
        fork_by_both(SHELL, pid, pid);
        exec_by_both(pid, "/none/cc");
    }
    tracker_advance(&tracker, now);
    write_proc(CHILD, "cgroup", "0::/unit/below\n");
    assert_string_equal(image_at(CHILD, now)->cgroup, "/unit/below");
    assert_string_equal(image_at(CHILD + 1, now)->cgroup, "/unit");
    write_proc(CHILD, "cgroup", "0::/united\n");
    assert_string_equal(image_at(CHILD, now + 60 * SECOND)->cgroup, "/unit/below");
}

TEST(a_gap_is_repaired_from_proc)
{
    enum { GONE = 300, REUSED = 400, NEW_ONE = 500 };
    tracker.table.whole_machine = true;
    fork_by_both(SHELL, CHILD, CHILD);
    fork_by_both(SHELL, GONE, GONE);
    fork_by_both(SHELL, REUSED, REUSED);
    assert_rows("2:sh<1 3:sh<1 4:sh<1");
    int64_t gap = now += 10;
    int64_t later_ticks = (clock_read(CLOCK_BOOTTIME) / SECOND + 2) * sysconf(_SC_CLK_TCK);
    show_in_proc(SHELL, 0, "/none/sh", 0);
    show_in_proc(CHILD, SHELL, "/none/cc", 0);
    show_in_proc(REUSED, SHELL, "/none/ld", later_ticks);
    show_in_proc(NEW_ONE, SHELL, "/none/as", 0);
    tracker_note_gap(&tracker, BY_PERF, gap);

    /* A sample does not wait for the scan. */
    assert_string_equal(code_at(CHILD, gap), "/none/cc");
    assert_string_equal(code_at(CHILD, gap - 1), "/none/sh");
    assert_false(tracker_scan(&tracker, INT64_MAX));
    assert_rows("1:sh<0 2:sh<1. 3:sh<1. 4:sh<1. 5:cc<1^2 6:as<1 7:ld<1");
    /* It may have run anything before it went, and a wrong name is worse than none. */
    assert_string_equal(code_at(GONE, gap), "nothing");
    assert_string_equal(code_at(GONE, gap - 1), "/none/sh");
}

TEST(the_ended_are_forgotten)
{
    fork_by_both(SHELL, CHILD, CHILD);
    exec_by_both(CHILD, "/none/cc");
    exit_by_both(CHILD, CHILD, 0);
    assert_string_equal(image_at(999, now)->comm, "[unknown]");
    struct batch *batch = NEW(struct batch);
    publisher_publish(&publisher, now + 1, batch);
    assert_int_equal(batch->processes.len, 3);
    batch_free(batch);
    assert_int_equal(tracker.table.images.count, 1);
    assert_int_equal(tracker.table.threads.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(perf_speaks_first, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_connector_speaks_first, set_up, tear_down),
        cmocka_unit_test_setup_teardown(events_apply_by_time_and_up_to_the_cutoff, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_connector_is_silent, set_up, tear_down),
        cmocka_unit_test_setup_teardown(perf_is_silent, set_up, tear_down),
        cmocka_unit_test_setup_teardown(strangers_are_ignored, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_late_exit_goes_to_the_pids_former_owner, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_thread_execs, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_leader_exits_first, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_setuid_exec_is_no_exit, set_up, tear_down),
        cmocka_unit_test_setup_teardown(samples_keep_the_name_of_their_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(arguments_are_kept_only_for_the_command, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_move_is_noticed_unless_it_came_with_an_exec, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_cgroup_that_was_read_too_late_is_unknown, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(what_a_cgroup_measured_was_in_it, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_gap_is_repaired_from_proc, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_ended_are_forgotten, set_up, tear_down),
    };
    return cmocka_run_group_tests_name("tracker", tests, NULL, NULL);
}
