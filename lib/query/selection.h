/* A filter, applied to one recording. Processes and tasks are read as they are met. */
#pragma once

#include "base/units.h"
#include "format/sample_cursor.h"
#include "format/schema.h"
#include "query/cgroup_filter.h"
#include "query/identity.h"
#include "query/recordings.h"

/* Texts are numbers in the selection's `texts`. */
struct selected_process {
    int64_t id, previous_id;
    int32_t pid;
    uint32_t comm, exe, script;
    uint32_t cgroup, container; /* the last that it was seen in; each task has its own */
    uint32_t host;              /* in a fleet */
    bool is_under;              /* it, or an ancestor, is one that the filter's `under` names */
    bool has_chosen_pid;        /* by pid and under */
    bool matches;               /* by those, its cgroup and its identity */
};

struct selected_task {
    int64_t id, thread_id;
    uint32_t process; /* an index */
    int32_t tid;
    uint32_t comm, cgroup;
    struct identity identity;
    bool matches;
    uint32_t like; /* for profile_task alone */
};

struct selection {
    const struct query *query;
    struct stored_recording recording;
    int64_t channel_id;       /* for the event inuse, that of alloc */
    int64_t freed_channel_id; /* only for that event */
    uint64_t period;
    uint32_t event, unit;
    int64_t since_ns, until_ns;
    bool reads_sums; /* so it reaches back as far as they do */
    id_list pids, tids, under, cpus;
    char *comm, *cgroup; /* globs as they were typed, or NULL */
    bool has_exact_comm;
    cgroup_filter cgroups;
    struct identity_filter identities;
    Pmcd__Filter__Frames frames;
    const char *field; /* to group by; the filter's */
    char *hint;

    struct intern texts;
    VEC(struct selected_process) processes;
    VEC(struct selected_task) tasks;
    struct map process_numbers, task_numbers; /* row id -> index + 1 */
    sqlite3_stmt *read_process, *read_task;
    bool owns_transaction;
};

/* Begins a read transaction unless one is open, so that all that follows sees one state. `filter`
 * may be NULL. */
int selection_open(struct selection *selection, const struct query *query,
                   const Pmcd__Filter *filter);
/* Only the filter's part of that, for samples that come from elsewhere. Both must be called. */
int selection_take_filter(struct selection *selection, const struct query *query,
                          const Pmcd__Filter *filter);
int selection_take_time(struct selection *selection, const Pmcd__Filter *filter,
                        int64_t started_ns);
/* Ends the transaction. Call it before sending, so that a slow client cannot hold it open. */
void selection_end_reading(struct selection *selection);
void selection_release(struct selection *selection);

/* Changes to another of the recording's events. */
int selection_choose_event(struct selection *selection, const char *event);

/* Where what can be read of the recording begins; 0 if nothing has expired. */
int64_t selection_earliest(const struct selection *selection);
/* The part of the selected time that the recording covers; both 0 if there is none. */
void selection_span(const struct selection *selection, int64_t *since_ns, int64_t *until_ns);
enum { SELECTION_STEPS_FOR_CHARTS = 300 };
/* Checks a step for that span or, unless it is positive, chooses a round one that makes up to
 * `usual_steps` of it. */
int selection_step(const struct selection *selection, int usual_steps, int64_t *step_ns);
/* How much of the selected time the recording did not measure. */
int selection_measure_gaps(const struct selection *selection, int64_t *ns);
int selection_measure_gaps_between(const struct selection *selection, int64_t since_ns,
                                   int64_t until_ns, int64_t *ns);

/* For a selection that came to nothing: if the filter is to blame, sets `hint` to a text that
 * says so, and lasts as long as the selection. */
int selection_find_hint(struct selection *selection, char **hint);

/* These return an index, or a failure. A row that is missing gives a blank entry. */
int selection_process(struct selection *selection, int64_t id);
int selection_task(struct selection *selection, int64_t id);
/* One that stands for all threads of this name with these facts, and has no ids. */
uint32_t selection_add_summed_task(struct selection *selection, uint32_t comm,
                                   struct identity_facts facts);

static inline bool selection_filters_tasks(const struct selection *selection)
{
    return selection->pids.len || selection->tids.len || selection->under.len || selection->comm ||
           selection->cgroup || identity_filter_is_set(&selection->identities);
}

static inline const char *selection_text(const struct selection *selection, uint32_t number)
{
    return intern_get(&selection->texts, number);
}

static inline bool selection_is_of(const struct selection *selection, const char *event)
{
    return text_equal(selection_text(selection, selection->event), event);
}

/* Keeps a column as clean text, whoever wrote the file. NULL is 0. */
uint32_t selection_keep(struct selection *selection, sqlite3_stmt *row, int column);

/* A part of the selected event's samples. */
static inline struct sample_span selection_samples(const struct selection *selection,
                                                   int64_t since_ns, int64_t until_ns)
{
    return (struct sample_span){selection->channel_id, selection->period, since_ns, until_ns};
}

/* Ids mean the same for as long as this stays the same. */
struct id_epoch {
    int64_t recording_key;
    int64_t resumed_ns; /* since the file may have been restored while the daemon was down */
};
int selection_find_epoch(const struct selection *selection, struct id_epoch *epoch);
