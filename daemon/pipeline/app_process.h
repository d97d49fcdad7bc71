/* All that inspectors have read in one process's runtime, and the asking for more. */
#pragma once

#include "inspect/memory_inspectors.h"
#include "pipeline/app_names.h"
#include "pipeline/compiled_cache.h"
#include "pipeline/epoch_log.h"

struct app_process {
    struct interpreter_place place;
    struct app_names names;
    struct compiled_cache compiled;
    bool has_answered, has_perf_map, is_unfit; /* see struct app_status */

    /* Its own. */
    uint64_t serial;
    struct app_cache cache;
    struct epoch_log epochs;
    int64_t failed;     /* when a question last did */
    size_t tidy_beyond; /* bytes */
    bool wants_epochs, is_asking, is_abandoned;
};

struct app_process *app_process_new(struct app_functions *functions,
                                    const struct interpreter_place *place);
/* Takes NULL. A question that is under way keeps it until the answer. */
void app_process_free(struct app_process *process);

/* Before each sample: keeps to the bounds on memory. What was found earlier may be freed. */
void app_process_tidy(struct app_process *process, int64_t time);

/* False if no question has been answered, and one has failed since that time. */
static inline bool app_process_can_be_read(const struct app_process *process, int64_t time)
{
    return !process->is_unfit &&
           (process->has_answered || !process->failed || process->failed < time);
}

void app_process_want_epochs(struct app_process *process);
/*
 * Fills in the epochs of a sample that has none. APP_FOREIGN if it is from before the first look.
 * After APP_UNREADABLE they have no end, so that nothing is sure.
 */
enum app_lookup app_process_find_epochs(struct app_process *process, struct app_moment *sample);

/* Whether something is wanted, and nothing is being read. */
bool app_process_has_question(const struct app_process *process);
/* Takes over `fd`, which is from procfs_open_memory. If that is a failure, all that is missing. */
void app_process_ask(struct app_process *process, struct memory_inspectors *inspectors, int fd,
                     struct proc_owner owner);
/* Checks a reply to INSPECT_APP_CODE, and keeps what is sound of it. */
void app_process_take(struct app_process *process, const struct app_frame *frames, size_t count,
                      int64_t sent, struct cursor reply);
/* Whether anything is wanted or being read. */
bool app_process_is_busy(const struct app_process *process);
