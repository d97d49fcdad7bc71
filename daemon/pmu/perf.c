#include "pmu/perf.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "pmu/sysfs.h"

static int open_once(struct perf_event_attr *attr, struct perf_place place, int group)
{
    attr->size = sizeof(*attr);
    /* The connector's clock. Events that share a ring or a group must agree on it. */
    attr->use_clockid = 1;
    attr->clockid = CLOCK_MONOTONIC;
    unsigned long flags = PERF_FLAG_FD_CLOEXEC | (place.in_cgroup ? PERF_FLAG_PID_CGROUP : 0);
    int fd = (int)syscall(SYS_perf_event_open, attr, place.tid, place.cpu, group, flags);
    return fd < 0 ? negative_errno() : fd;
}

int perf_open(struct perf_event_attr *attr, struct perf_place place, int group)
{
    int fd = open_once(attr, place, group);
    if (fd != -EINVAL || !(attr->read_format & PERF_FORMAT_LOST))
        return fd;
    attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
    fd = open_once(attr, place, group);
    attr->read_format |= fd < 0 ? PERF_FORMAT_LOST : 0;
    return fd;
}

struct perf_event_attr perf_dummy(void)
{
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

bool perf_happens_in_kernel(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_TRACEPOINT ||
           (attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                 attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
                                                 attr->config == PERF_COUNT_SW_CGROUP_SWITCHES));
}

static int explain_denial(const struct perf_event_attr *attr, struct perf_place place,
                          struct error *error)
{
    int paranoid = (int)file_read_number("/proc/sys/kernel/perf_event_paranoid", 2);
    bool every_task = place.tid < 0 || place.in_cgroup;
    int needed = every_task ? 0 : attr->exclude_kernel ? 2 : 1;
    if (paranoid > needed)
        return fail(error, EACCES,
                    "no permission to measure %s: kernel.perf_event_paranoid is %d" CURE
                    "run pmcd as root, or lower it to %d",
                    every_task    ? "whole CPUs"
                    : needed == 1 ? "the kernel"
                                  : "any process",
                    paranoid, needed);
    if (place.tid > 0 && !every_task)
        return fail(error, EACCES,
                    "no permission to measure task %d, which is another user's or protected" CURE
                    "run pmcd as root",
                    place.tid);
    return fail(error, EACCES,
                "the kernel refuses perf_event_open" CURE
                "run pmcd as root, and in a container allow that system call and CAP_PERFMON");
}

int perf_explain(int result, const char *name, const struct perf_event_attr *attr,
                 struct perf_place place, struct error *error)
{
    struct rlimit descriptors = {0};
    switch (-result) {
    case EACCES:
    case EPERM:
        return explain_denial(attr, place, error);
    case ESRCH:
        return fail(error, ESRCH, "task %d has exited" CURE "name one that is running", place.tid);
    case ENFILE:
        return fail(error, ENFILE, "the machine has too many open files" CURE "raise fs.file-max");
    case EMFILE:
        getrlimit(RLIMIT_NOFILE, &descriptors);
        return fail(error, EMFILE,
                    "too few descriptors: pmcd has used up its %llu" CURE
                    "raise its limit (LimitNOFILE=, ulimit -n), stop another recording, or name "
                    "fewer events",
                    (unsigned long long)descriptors.rlim_cur);
    case ENOENT:
    case ENODEV:
        if (sysfs_has_core_pmu(SYSFS_PMUS))
            return fail(error, ENOTSUP,
                        "this machine's PMU has no event '%s'" CURE
                        "'pmcctl events' lists those that open",
                        name);
        return fail(error, ENOTSUP,
                    "this machine has no event '%s' (virtual machines often have no PMU)" CURE
                    "use cpu-clock, or see 'pmcctl events'",
                    name);
    case EBUSY:
        return fail(error, EBUSY, "another program holds the PMU for '%s'" CURE "stop it first",
                    name);
    case ENOSYS:
        return fail(error, ENOTSUP,
                    "this kernel lacks perf events" CURE "it needs CONFIG_PERF_EVENTS");
    default:
        return fail(error, ENOTSUP, "the kernel refuses to %s '%s' here (%s)" CURE "%s",
                    attr->sample_period ? "sample" : "count", name, strerror(-result),
                    attr->precise_ip && place.tid >= 0 && !place.in_cgroup
                        ? "try it without :p, or with -a"
                    : attr->precise_ip    ? "try it without :p, or without other modifiers"
                    : attr->sample_period ? "it may only count, with 'pmcctl stat'"
                                          : "try it without modifiers, or with -a");
    }
}

bool perf_read(int fd, struct perf_reading *reading)
{
    *reading = (struct perf_reading){0};
    return read(fd, reading, sizeof(*reading)) >= (ssize_t)offsetof(struct perf_reading, lost);
}

int perf_cpus(const char *which, id_list *cpus, struct error *error)
{
    AUTO_FREE char *path = mem_printf("/sys/devices/system/cpu/%s", which);
    AUTO_BUFFER line = {0};
    int result = file_read_line(AT_FDCWD, path, &line);
    if (result < 0)
        return fail(error, -result, "cannot read %s (%s)" CURE "mount /sys", path,
                    strerror(-result));
    cpus->len = 0;
    return units_parse_list(path, line.at, UINT16_MAX, cpus, error);
}
