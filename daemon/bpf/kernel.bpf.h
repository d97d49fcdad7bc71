/* The few fields of the kernel's structures that the program reads. libbpf finds their offsets. */
#pragma once

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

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

struct task_struct {
    unsigned flags;
    int tgid;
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

#pragma clang attribute pop

enum { PF_FORKNOEXEC = 0x40 };     /* among a task's flags */
enum { PERF_EV_CAP_SOFTWARE = 1 }; /* among an event's caps */

/* The registers as perf has them, which is part of the kernel's stable interface. */
#ifdef TARGET_X86_64
struct registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
    uint64_t pc, cs, flags, sp, ss;
};
#define REGISTERS_ARE_USERS(registers) ((registers)->cs & 3)
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)
#define FRAME_POINTER(registers) ((registers)->bp)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define GOROUTINE(registers) ((registers)->r14)
/* The same as the thread has it, also while C uses that register. */
#define GOROUTINE_OF_THREAD(walk) \
    ((walk)->thread_pointer ? memory_u64(NULL, (walk)->thread_pointer - 8) : 0)
enum { RED_ZONE = 128 }; /* below the stack pointer, which a function may use without moving it */
#else
struct registers {
    uint64_t x[31], sp, pc, pstate;
};
#define REGISTERS_ARE_USERS(registers) (!((registers)->pstate & 0xf))
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.uw.tp_value)
#define FRAME_POINTER(registers) ((registers)->x[29])
#define FIRST_ARGUMENT(registers) ((registers)->x[0])
#define GOROUTINE(registers) ((registers)->x[28])
#define GOROUTINE_OF_THREAD(walk)                                           \
    ((walk)->thread_pointer ? memory_u64(NULL, (walk)->thread_pointer + 16) \
                            : GOROUTINE(&(walk)->registers))
enum { RED_ZONE = 0 };
#endif

/* The same as the program sees it. The verifier translates. */
struct bpf_perf_event_data {
    struct registers regs;
    uint64_t sample_period;
};
