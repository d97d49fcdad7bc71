/*
 * Reading /proc. `proc` is a descriptor of that directory, or of a test's stand-in. A `task` is a
 * tid: a process whose leader has exited answers only through its other threads.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/units.h"
#include "model/task_event.h"
#include "system/safe_open.h"

struct proc_stat {
    char comm[COMM_SIZE];
    uint32_t parent_pid;
    uint32_t threads;
    uint32_t cpu; /* where it ran last */
    char state;   /* R, S, D and so on */
    bool dead;    /* this task, that is; the process may have others */
    uint64_t cpu_ticks, start_ticks;
};

struct proc_status {
    uint32_t pid;       /* of the task's process */
    uint32_t inner_pid; /* the same in its innermost namespace, or 0 */
    uint32_t uid;
};

int procfs_stat(int proc, uint32_t task, struct proc_stat *stat);
int procfs_status(int proc, uint32_t task, struct proc_status *status);
/*
 * The kernel's own rule for measuring a task: all its ids are the user's, it has no capabilities,
 * and it is dumpable. Fails with -EACCES if that is not so, or otherwise if the task is gone.
 */
int procfs_check_owner(int proc, uint32_t task, struct user user);
/* Replaces `ids` with all pids, or with the tids of one process, sorted. */
int procfs_processes(int proc, id_list *ids);
int procfs_threads(int proc, uint32_t pid, id_list *ids);
int procfs_read(int proc, uint32_t task, const char *file, struct buffer *out);
/* An O_PATH descriptor of its root directory, or -1. */
int procfs_open_root(int proc, uint32_t task);

/* Whose a process's memory is. Its real uid alone would not tell a set-uid program from others. */
struct proc_owner {
    uint32_t real_uid, file_uid;
};
/* A descriptor for reading its memory, which stays with the image that it runs now. */
int procfs_open_memory(int proc, uint32_t task, struct proc_owner *owner);

/* New strings, or NULL. */
char *procfs_exe(int proc, uint32_t task);
char *procfs_cgroup(int proc, uint32_t task);
char *procfs_args(int proc, uint32_t task);
/* Sets `script` as script_find does. False if an interpreter has no arguments to read. */
bool procfs_script(int proc, uint32_t task, const char *exe, char **script);

/* Where a blocked task left user space; zero if unknown. */
struct proc_place {
    uint64_t sp, pc;
};
struct proc_place procfs_blocked_at(int proc, uint32_t task);
/* When the task started, on the monotonic clock, rounded down to a tick. */
int64_t procfs_start_time(const struct proc_stat *stat);
/* Removes the " (deleted)" that the kernel puts after the path of an unlinked file. */
void procfs_trim_deleted(char *path);
/* The same, unless the task has a file whose name really ends so. */
void procfs_trim_path(int proc, uint32_t task, char *path);

bool procfs_parse_stat(struct cursor text, struct proc_stat *stat);
bool procfs_parse_status(struct cursor text, struct proc_status *status);
char *procfs_parse_cgroup(struct cursor text);
/* Steps to the next executable mapping in the text of a maps file. */
bool procfs_next_code(struct cursor *text, struct map_record *record);
/* `maps` shows a newline and a literal "\012" alike, so this asks which it was. */
void procfs_confirm_path(int proc, uint32_t task, struct map_record *record);

/* The address of the kernel's first function, or 0 if kallsyms hides it from us. */
uint64_t procfs_kernel_text_start(void);
