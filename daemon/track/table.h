/*
 * The process table of one recording. A pid is never an identity: an image is one program run in
 * one process, and exec starts a new one. Times are monotonic, except within the rows.
 */
#pragma once

#include "base/id_list.h"
#include "config/config.h"
#include "store/batch.h"
#include "track/catalog.h"
#include "track/cgroup_paths.h"
#include "track/space.h"

/* A row of the table `task`. */
struct thread_task {
    int64_t id;   /* 0 until something is stored for it */
    char *cgroup; /* as in that row */
};

struct thread_name {
    int64_t since;
    /* The last used, and the one before: around a move, samples from two CPUs alternate. */
    struct thread_task tasks[2];
    char comm[COMM_SIZE];
};

struct thread {
    struct thread_row row;
    struct image *image;
    struct thread *older;           /* the one that had this tid before */
    struct thread *next, *previous; /* among the image's live threads */
    VEC(struct thread_name) names;
    int64_t started, ended; /* `ended` is 0 while it lives */
    int64_t last_seen;
    int64_t last_use_ns;                 /* the latest Unix time of a row that refers to it */
    int64_t scanned;                     /* when it was found in /proc, if it was */
    unsigned fork_sources, exit_sources; /* who has reported these */
    bool changed;
};

struct image {
    struct process_row row;
    struct space space;
    struct module *anonymous; /* its generated code */
    struct thread *threads;   /* the live ones */
    size_t thread_count;      /* with those that ended and are still remembered */
    uint32_t parent_pid;
    int64_t born; /* when the process was forked, which exec does not change */
    int64_t started, ended;
    int64_t last_use_ns;
    int64_t scanned;        /* when it was found in /proc, if it was */
    int64_t next_search;    /* for code that no record told of */
    int64_t cgroup_read;    /* when /proc was last asked for it */
    char *former_cgroup;    /* what the row said until then */
    int64_t cgroup_sampled; /* the time of the latest sample that told it */
    unsigned generation;    /* behind the table's, it may have missed events */
    bool awaits_connector_exec, replaced_by_exec, exit_confirmed;
    bool uid_is_followed; /* the connector has missed no change of it */
    bool of_command;      /* the launched command, or a descendant */
    bool sampled, lists_mappings, inheritance_stored, is_listed;
    bool changed, wants_details;
};

/* The caller sets the fields up to `wall_offset`, and zeroes the rest. */
struct table {
    int proc;
    struct catalog *catalog;
    struct row_ids *ids;
    bool whole_machine;
    bool ignores_code;         /* nothing is sampled, so mappings do not matter */
    const char *cgroup;        /* if set, only its processes and the sampled ones get rows */
    const struct user *viewer; /* if set, nothing is learnt of tasks that are not this user's */
    struct cgroup_paths cgroup_paths;
    enum arguments arguments;
    uint32_t command_pid;
    id_list targets;     /* the processes that were attached to; sorted, and freed with the table */
    int64_t wall_offset; /* from monotonic to Unix time */

    int64_t horizon; /* no sample before this is still to come */
    unsigned generation;
    struct map images, threads; /* pid or tid -> the newest */
    VEC(struct image *) changed_images, wanting_details;
    VEC(struct thread *) changed_threads, ended_threads;
    VEC(struct task_row) retired_tasks;
    bool renews_all;
    int64_t retries_paid_until; /* see census_retry_code */
};

void table_free(struct table *table);

static inline struct image *table_image(const struct table *table, uint32_t pid)
{
    return map_get_pointer(&table->images, pid, 0);
}

static inline struct thread *table_thread(const struct table *table, uint32_t tid)
{
    return map_get_pointer(&table->threads, tid, 0);
}

/* Whether /proc may be asked about the task as it is now. */
bool table_may_see(const struct table *table, uint32_t tid);
/* `cgroup` may be NULL. */
bool table_covers_cgroup(const struct table *table, const char *cgroup);
/* Whether the image gets rows. */
bool table_lists(const struct table *table, const struct image *image);

/* These end whatever had the id before. A new image must be given a thread. */
struct image *table_add_image(struct table *table, uint32_t pid, const char *origin, int64_t time);
struct thread *table_add_thread(struct table *table, struct image *image, uint32_t tid,
                                const char *comm, int64_t time);
/* Starts the image that follows the pid's present one, if any, with its one thread. */
struct image *table_exec(struct table *table, uint32_t pid, const char *comm, int64_t time);
void table_redate_exec(struct table *table, struct image *image, int64_t time);
/* Gives a forked image its parent's memory and attributes. */
void table_inherit(const struct table *table, struct image *child, struct image *parent);
/* `cgroup` is NULL if it is unknown. */
void table_set_cgroup(struct table *table, struct image *image, const char *cgroup);
void table_rename(struct table *table, struct thread *thread, const char *comm, int64_t time);
/* `is_news` tells a record of the mmap itself from a line of /proc. */
void table_map(struct table *table, struct image *image, uint32_t tid, struct map_record *record,
               int64_t time, bool is_news);
/* The image ends with its last thread. */
void table_end_thread(struct table *table, struct thread *thread, int64_t time);
void table_end_image(struct table *table, struct image *image, int64_t time);
void table_touch(struct table *table, struct image *image);
void table_want_details(struct table *table, struct image *image);

struct thread_name *thread_name_at(const struct thread *thread, int64_t time);
/*
 * The id of the thread under its name at that time, and in that cgroup: empty for one that is
 * unknown, or NULL for the process's. It adds the row to `batch` when first used.
 */
int64_t table_task_in(struct table *table, struct thread *thread, int64_t time, const char *cgroup,
                      struct batch *batch);

/* Likewise, in the cgroup that its process was last seen in. */
static inline int64_t table_task_id(struct table *table, struct thread *thread, int64_t time,
                                    struct batch *batch)
{
    return table_task_in(table, thread, time, thread->image->row.cgroup, batch);
}

/* Adds the rows that changed to `batch`, then forgets what ended before `horizon`. */
void table_publish(struct table *table, int64_t horizon, struct batch *batch);
/* Rows were lost on their way to the database: send all again. */
void table_republish(struct table *table);
