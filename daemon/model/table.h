/*
 * The processes and threads of one recording. A pid is never an identity: an image is one program
 * run in one process, and exec starts a new one. The table only keeps what it is told, and notes
 * what has changed: track/ tells it, and pipeline/publisher.h turns the changes into rows.
 *
 * Times are monotonic. Those ending in _ns are Unix times, by the clock as it was set then.
 */
#pragma once

#include "base/id_list.h"
#include "base/map.h"
#include "model/space.h"
#include "model/task_event.h"

struct thread_name {
    int64_t since;
    uint64_t number; /* among all that its thread has had */
    char comm[COMM_SIZE];
};

struct thread {
    int64_t id;
    uint32_t tid;
    char comm[COMM_SIZE];          /* the latest of `names` */
    VEC(struct thread_name) names; /* those that a sample can still meet */
    struct image *image;
    struct thread *older;           /* the one that had this tid before */
    struct thread *next, *previous; /* among the image's live threads */
    int64_t started, ended;         /* `ended` is 0 while it lives */
    int64_t started_ns, ended_ns;
    int64_t last_seen;
    int64_t scanned;                         /* when it was found in /proc, if it was */
    unsigned fork_reporters, exit_reporters; /* bits of enum reporter */
    bool changed;
};

/* How we learnt of an image. */
enum origin { ORIGIN_FORK, ORIGIN_EXEC, ORIGIN_SCAN, ORIGIN_SAMPLE };

struct image {
    int64_t id;
    /* Of its parent, and of the image that it replaced by exec; 0 for one that is not relevant. */
    int64_t parent_id, previous_id;
    uint32_t pid, parent_pid;
    enum origin origin;
    char comm[COMM_SIZE];
    char *exe, *args, *script, *cgroup; /* owned; NULL where unknown */
    int64_t uid;                        /* or UNKNOWN */
    int exit_code;                      /* or UNKNOWN */
    int64_t born; /* when the process was forked, which exec does not change */
    int64_t started, ended, started_ns, ended_ns;

    struct space space;
    struct module *generated; /* its generated code, or NULL */
    struct thread *threads;   /* the live ones */
    size_t thread_count;      /* with those that ended and are still remembered */
    bool replaced_by_exec;
    int64_t uid_read;
    bool of_command; /* the launched command, or a descendant */
    bool sampled;

    /* What track/ needs to reconcile its informants. */
    int64_t scanned;        /* when it was found in /proc, if it was */
    int64_t next_search;    /* for code that no record told of */
    int64_t cgroup_read;    /* when /proc was last asked for it */
    char *former_cgroup;    /* what was known until then */
    int64_t cgroup_sampled; /* the time of the latest sample that told it */
    unsigned generation;    /* behind the table's, it may have missed events */
    bool awaits_connector_exec, exit_confirmed;
    bool uid_is_followed; /* the connector has missed no change of it */
    bool wants_details;   /* its uid, cgroup and arguments are yet to be read */

    struct interpreter *interpreter; /* the watcher's */

    /* For the publisher. */
    bool changed, is_published, has_tasks;
    bool publishes_mappings, inheritance_is_published;
};

/* For one who keeps something for an image. An image that has ended can come back to life. */
struct table_watcher {
    void (*note_mapping)(void *context, struct image *image, const struct mapping *mapping);
    void (*note_fork)(void *context, struct image *child, const struct image *parent);
    void (*note_end)(void *context, struct image *image);
    void (*note_free)(void *context, struct image *image);
};

/* The caller sets the fields up to `wall_offset`, and zeroes the rest. */
struct table {
    int64_t *last_image_id, *last_thread_id; /* shared by all tables */
    bool whole_machine;
    const char *cgroup;  /* if set, only its processes and the sampled ones are relevant */
    const id_list *uids; /* if set, only the processes of these users are measured */
    uint32_t command_pid;
    bool command_has_begun; /* before the recording did, so its exec will not be seen */
    int64_t wall_offset;    /* from monotonic to Unix time */

    const struct table_watcher *watcher; /* or NULL */
    void *watcher_context;
    int64_t horizon; /* no sample before this is still to come */
    unsigned generation;
    struct map images, threads; /* pid or tid -> the newest */
    VEC(struct image *) changed_images, wanting_details;
    VEC(struct thread *) changed_threads, ended_threads;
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

/* The thread that had these ids at that time, or NULL. */
struct thread *table_thread_at(const struct table *table, uint32_t pid, uint32_t tid, int64_t time);
const struct thread_name *thread_name_at(const struct thread *thread, int64_t time);
/* A thread through which the process can be looked at: its leader may have exited. */
uint32_t table_live_tid(const struct table *table, const struct image *image);
/* `cgroup` may be NULL. */
bool table_covers_cgroup(const struct table *table, const char *cgroup);
bool table_covers_user(const struct table *table, const struct image *image);
/* Whether the image belongs in the recording. Once it has been published, it always does. */
bool table_is_relevant(const struct table *table, const struct image *image);

/* These end whatever had the id before. A new image must be given a thread. */
struct image *table_add_image(struct table *table, uint32_t pid, enum origin origin, int64_t time);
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
/* Returns false if just that was mapped already. */
bool table_map(struct table *table, struct image *image, struct mapping mapping);
/* The image ends with its last thread. */
void table_end_thread(struct table *table, struct thread *thread, int64_t time);
void table_end_image(struct table *table, struct image *image, int64_t time);
/* For a caller who has changed a field. */
void table_touch(struct table *table, struct image *image);
void table_touch_thread(struct table *table, struct thread *thread);
void table_want_details(struct table *table, struct image *image);

/*
 * Frees the threads and images that no sample from `horizon` on can meet. The lists of changes must
 * be empty. `notice` is told of each thread first; with the image's last one, that goes too.
 */
void table_forget(struct table *table, int64_t horizon,
                  void (*notice)(void *context, const struct thread *thread), void *context);
