/* What happened to a task, in the same form whether perf or the proc connector reported it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/mem.h"

enum { COMM_SIZE = 16, UNKNOWN = -1 };

enum reporter { BY_PERF = 1, BY_CONNECTOR = 2, BY_BOTH = 3 };

/* Executable memory, as a perf record or /proc/PID/maps describes it. */
struct map_record {
    uint64_t start, end, offset;
    uint64_t device, inode;
    char *path; /* owned */
    bool is_shared;
};

struct task_event {
    enum { TASK_FORK, TASK_EXEC, TASK_RENAME, TASK_MAP, TASK_UID, TASK_EXIT } type;
    enum reporter reporter;
    int64_t time;      /* monotonic */
    uint64_t sequence; /* keeps the order of arrival among equal times */
    uint32_t pid, tid;
    uint32_t parent_pid, parent_tid; /* fork */
    uint32_t value;                  /* the uid, or the connector's wait status */
    char comm[COMM_SIZE];            /* perf's exec and rename */
    struct map_record map;
};

typedef VEC(struct task_event) task_event_list;
