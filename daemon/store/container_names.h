/*
 * The container of each cgroup that one recording's rows mention. A runtime may write its files
 * after the container has begun, so a name that is missing is looked for again, and then added to
 * the rows that went without.
 */
#pragma once

#include "base/intern.h"
#include "store/writer.h"

struct known_container {
    char *name; /* clean text, or NULL */
    bool is_from_runtime;
    /* While it is looked for: until when, and the lowest ids of the rows that lack the name. */
    int64_t wanted_until, first_process, first_task;
};

/* Empty when zeroed. */
struct container_names {
    bool reads_no_files; /* its owner may not see them */
    struct intern cgroups;
    VEC(struct known_container) known; /* by the cgroup's number - 1 */
    int64_t next_retry, time_spent;
};

/* For a row that is about to be written; one of the ids is 0. `cgroup` and the result may be NULL.
 */
const char *container_names_find(struct container_names *names, const char *cgroup,
                                 int64_t process_id, int64_t task_id);
/* Within a transaction, before any rows are written. Earlier results end here. */
void container_names_retry(struct container_names *names, struct writer *writer,
                           int64_t recording_id, bool is_last);
void container_names_release(struct container_names *names);
