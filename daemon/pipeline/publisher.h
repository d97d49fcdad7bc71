/*
 * Turns the changes of a process table into rows, and gives out the ids of tasks. A task is a
 * thread under one name and in one cgroup; it is what a sample or a count refers to.
 */
#pragma once

#include "model/table.h"
#include "store/batch.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct publisher {
    struct table *table;
    int64_t *last_task_id; /* shared by all publishers */

    struct map threads, images; /* by id: what is known of those that rows refer to */
    bool renews_all;
};

/*
 * The id of the thread under its name at that time, and in that cgroup: empty for one that is
 * unknown, or NULL for the process's. It adds the row to `batch` when first used.
 */
int64_t publisher_task(struct publisher *publisher, struct thread *thread, int64_t time,
                       const char *cgroup, struct batch *batch);
/* Adds the rows that changed to `batch`, then has the table forget what ended before `horizon`. */
void publisher_publish(struct publisher *publisher, int64_t horizon, struct batch *batch);
/* Rows were lost on their way to the database: send all again. */
void publisher_renew_all(struct publisher *publisher);
void publisher_release(struct publisher *publisher);
