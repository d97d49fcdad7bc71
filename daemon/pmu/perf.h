/* perf_event_open itself, and what its failures mean to a person. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/units.h"

/* Where an event counts. */
struct perf_place {
    pid_t tid;      /* -1 for every task, 0 for the caller */
    int cpu;        /* -1 for every CPU */
    bool in_cgroup; /* `tid` is a cgroup's descriptor */
};

/* Returns a descriptor. It leaves out of `attr` what this kernel is too old for. */
int perf_open(struct perf_event_attr *attr, struct perf_place place, int group);
/* An event that counts nothing, to carry records or own a ring. */
struct perf_event_attr perf_dummy(void);
/* With the kernel left out these would count nothing, and a 0 would be a lie. */
bool perf_happens_in_kernel(const struct perf_event_attr *attr);
/* Explains a result of perf_open for the event `name`. */
int perf_explain(int result, const char *name, const struct perf_event_attr *attr,
                 struct perf_place place, struct error *error);

struct perf_reading {
    uint64_t value, enabled_ns, running_ns;
    uint64_t lost; /* 0 before Linux 6.0 */
};
#define PERF_READING_FORMAT \
    (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST)
bool perf_read(int fd, struct perf_reading *reading);

/* `which` is "online" or "present". */
int perf_cpus(const char *which, id_list *cpus, struct error *error);
