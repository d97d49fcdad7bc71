/* The few fields of the kernel's structures that the programs read. libbpf finds their offsets. */
#pragma once

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/registers.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid_namespace {
    unsigned level;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_stack;
};

struct thread_struct {
#ifdef TARGET_X86_64
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct cfs_rq {
    int throttle_count;
    uint64_t throttled_clock_pelt_time;
};

struct sched_entity {
    uint64_t sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct pt_regs {
#ifdef TARGET_X86_64
    long orig_ax;
#else
    int syscallno;
#endif
};

struct task_struct {
    unsigned flags;
    unsigned __state; /* NOLINT(bugprone-reserved-identifier) */
    int on_cpu;
    bool throttled;
    struct sched_entity se;
    unsigned long nvcsw, nivcsw;
    char comm[16];
    int pid, tgid;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct thread_struct thread;
};

typedef struct {
    uint64_t counter;
} local64_t;

struct timerqueue_node {
    int64_t expires;
};

struct hrtimer {
    struct timerqueue_node node;
};

struct hw_perf_event {
    struct hrtimer hrtimer;
};

struct perf_event {
    struct hw_perf_event hw;
    uint64_t id;
    int event_caps;
    struct perf_event *parent;
    struct pid_namespace *ns;
    struct perf_event_attr attr;
    local64_t count;
};

/* What a perf event's program is really given. */
struct bpf_perf_event_data_kern {
    void *regs;
    struct perf_event *event;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

#ifdef TARGET_X86_64
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)
#define SYSTEM_CALL(regs) BPF_CORE_READ(regs, orig_ax)
enum { FUTEX_CALL = 202 };
#else
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.uw.tp_value)
#define SYSTEM_CALL(regs) BPF_CORE_READ(regs, syscallno)
enum { FUTEX_CALL = 98 };
#endif

enum { PF_EXITING = 0x4, PF_FORKNOEXEC = 0x40 }; /* among a task's flags */
enum { TASK_RUNNING = 0, TASK_WAKING = 0x200 };  /* among its states */
enum { PERF_EV_CAP_SOFTWARE = 1 };               /* among an event's caps */

/* The same as the program sees it. The verifier translates. */
struct bpf_perf_event_data {
    struct registers regs;
    uint64_t sample_period;
};
