#include "query/selection.h"

#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/migration.h"

uint32_t selection_keep(struct selection *selection, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? intern_clean(&selection->texts, text) : 0;
}

int selection_choose_event(struct selection *selection, const char *event)
{
    const struct query *query = selection->query;
    const Pmcd__Recording *recording = &selection->recording.message;
    AUTO_STATEMENT *row = NULL;
    /* "cycles" also finds "cycles:u". */
    TRY(db_prepare(
        query->db,
        "SELECT id, period, event, unit FROM channel WHERE recording_id = ?1 AND"
        " (?2 = '' OR lower(event) = lower(?2) OR instr(lower(event), lower(?2) || ':') = 1)"
        " ORDER BY event = ?2 DESC, lower(event) = lower(?2) DESC, id LIMIT 1",
        DB_VALUES(db_integer(recording->id), db_text(event)), &row, query->error));
    int found = db_step(row, query->error);
    TRY(found);
    if (!found && text_equal(event, SCHEMA_WAKERS))
        return fail(query->error, ENOENT,
                    "recording %lld has no wakers" CURE "record with --off-cpu, where BPF works",
                    (long long)recording->id);
    if (!found) {
        AUTO_BUFFER events = {0};
        for (size_t i = 0; i < recording->n_events; i++)
            buffer_printf(&events, "%s%s", i ? ", " : "", recording->events[i]);
        return fail(query->error, ENOENT, "recording %lld has no event '%s'" CURE "it has %s",
                    (long long)recording->id, event, buffer_text(&events));
    }
    selection->channel_id = sqlite3_column_int64(row, 0);
    selection->period = sqlite3_column_int64(row, 1);
    selection->event = selection_keep(selection, row, 2);
    selection->unit = selection_keep(selection, row, 3);
    if (!selection_is_of(selection, SCHEMA_INUSE))
        return 0;
    static const char sibling[] = "SELECT id FROM channel WHERE recording_id = ? AND event = ?";
    TRY(db_get_integer(query->db, sibling,
                       DB_VALUES(db_integer(recording->id), db_text(SCHEMA_ALLOC)),
                       &selection->channel_id, query->error));
    return db_get_integer(query->db, sibling,
                          DB_VALUES(db_integer(recording->id), db_text(SCHEMA_FREED)),
                          &selection->freed_channel_id, query->error);
}

static void copy_ids(id_list *list, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        vec_add(list, ids[i]);
    id_list_sort(list);
}

static char *copy_glob(ProtobufCBinaryData glob)
{
    struct buffer clean = {0};
    if (glob.len) /* names are stored clean, so it must be too */
        text_add_clean(&clean, glob.data, glob.len);
    return clean.at;
}

int selection_take_filter(struct selection *selection, const struct query *query,
                          const Pmcd__Filter *filter)
{
    *selection = (struct selection){.query = query,
                                    .identities = identity_filter_of(filter),
                                    .comm = copy_glob(filter->comm),
                                    .has_exact_comm = wire_is_exact(filter, PMCD__REPORT__BY__COMM),
                                    .cgroup = copy_glob(filter->cgroup),
                                    .frames = filter->frames,
                                    .field = filter->field};
    selection->cgroups =
        cgroup_filter_of(selection->cgroup, wire_is_exact(filter, PMCD__REPORT__BY__CGROUP));
    copy_ids(&selection->pids, filter->pids, filter->n_pids);
    copy_ids(&selection->tids, filter->tids, filter->n_tids);
    copy_ids(&selection->under, filter->under, filter->n_under);
    copy_ids(&selection->cpus, filter->cpus, filter->n_cpus);
    if ((unsigned)filter->frames > PMCD__FILTER__FRAMES__FRAMES_AUTO)
        return fail(query->error, ENOTSUP,
                    "this version does not know that choice of frames" CURE "upgrade it");
    return filter->since_is_offset || filter->until_is_offset
               ? 0
               : selection_take_time(selection, filter, 0);
}

static int64_t bound_of(int64_t ns, bool is_offset, int64_t started_ns, int64_t none)
{
    return !ns || __builtin_add_overflow(ns, is_offset ? started_ns : 0, &ns) ? none : ns;
}

int selection_take_time(struct selection *selection, const Pmcd__Filter *filter, int64_t started_ns)
{
    const struct query *query = selection->query;
    selection->since_ns =
        bound_of(filter->since_ns, filter->since_is_offset, started_ns, INT64_MIN);
    selection->until_ns =
        bound_of(filter->until_ns, filter->until_is_offset, started_ns, INT64_MAX);
    if (selection->since_ns > selection->until_ns)
        return fail(query->error, EINVAL,
                    "%s is later than %s" CURE
                    "swap them, or leave out an end that has not come yet (5m means that long ago, "
                    "and 03:12 the latest such time)",
                    query_terms(query)->since, query_terms(query)->until);
    return 0;
}

int selection_open(struct selection *selection, const struct query *query,
                   const Pmcd__Filter *filter)
{
    static const Pmcd__Filter everything = PMCD__FILTER__INIT;
    filter = filter ?: &everything;
    TRY(selection_take_filter(selection, query, filter));
    selection->owns_transaction = sqlite3_get_autocommit(query->db);
    if (selection->owns_transaction)
        TRY(db_script(query->db, "BEGIN", query->error));
    TRY(recordings_choose(query, filter, &selection->recording));
    TRY(selection_take_time(selection, filter, selection->recording.message.started_ns));
    TRY(selection_choose_event(selection, filter->event));
    TRY(format_prepare(query->db,
                       "SELECT pid, comm, exe, cgroup, parent_id, previous_id, script, container "
                       "FROM process WHERE id = ?",
                       DB_NO_VALUES, &selection->read_process, query->error));
    return format_prepare(
        query->db,
        "SELECT process_id, thread_id, tid, comm, cgroup, container FROM task WHERE id = ?",
        DB_NO_VALUES, &selection->read_task, query->error);
}

int64_t selection_earliest(const struct selection *selection)
{
    const Pmcd__Recording *recording = &selection->recording.message;
    return selection->reads_sums && recording->history_ns
               ? MIN(recording->history_ns, recording->expired_ns)
               : recording->expired_ns;
}

void selection_span(const struct selection *selection, int64_t *since_ns, int64_t *until_ns)
{
    const Pmcd__Recording *recording = &selection->recording.message;
    *since_ns = MAX(MAX(recording->started_ns, selection_earliest(selection)), selection->since_ns);
    *until_ns =
        MIN(recording->stopped_ns
                ?: strcmp(recording->state, "running") == 0 ? clock_unix()
                                                            : selection->recording.updated_ns,
            selection->until_ns);
    if (*since_ns > *until_ns)
        *since_ns = *until_ns = 0;
}

int selection_step(const struct selection *selection, int usual_steps, int64_t *step_ns)
{
    enum { MOST_STEPS = 20000 };
    static const int64_t round[] = {MILLISECOND,
                                    2 * MILLISECOND,
                                    5 * MILLISECOND,
                                    10 * MILLISECOND,
                                    20 * MILLISECOND,
                                    50 * MILLISECOND,
                                    100 * MILLISECOND,
                                    200 * MILLISECOND,
                                    500 * MILLISECOND,
                                    SECOND,
                                    2 * SECOND,
                                    5 * SECOND,
                                    10 * SECOND,
                                    30 * SECOND,
                                    MINUTE,
                                    2 * MINUTE,
                                    5 * MINUTE,
                                    10 * MINUTE,
                                    30 * MINUTE,
                                    HOUR,
                                    3 * HOUR,
                                    12 * HOUR,
                                    DAY,
                                    7 * DAY};
    int64_t since_ns, until_ns;
    selection_span(selection, &since_ns, &until_ns);
    int64_t span = (int64_t)((uint64_t)until_ns - since_ns);
    for (size_t i = 0; *step_ns <= 0; i++)
        if (i + 1 == LENGTH(round) || span / round[i] <= usual_steps)
            *step_ns = round[i];
    if (span / *step_ns > MOST_STEPS)
        return fail(selection->query->error, EINVAL,
                    "that step makes more than %d of them" CURE "use %s or more, or leave it out",
                    MOST_STEPS, units_duration(span / MOST_STEPS * 11 / 10).text);
    return 0;
}

int selection_measure_gaps_between(const struct selection *selection, int64_t since_ns,
                                   int64_t until_ns, int64_t *ns)
{
    return db_get_integer(
        selection->query->db,
        "SELECT total(min(end_ns, ?3) - max(start_ns, ?2)) FROM gap WHERE recording_id = ?1"
        " AND min(end_ns, ?3) > max(start_ns, ?2)",
        DB_VALUES(db_integer(selection->recording.message.id),
                  db_integer(MAX(since_ns, selection_earliest(selection))), db_integer(until_ns)),
        ns, selection->query->error);
}

int selection_measure_gaps(const struct selection *selection, int64_t *ns)
{
    return selection_measure_gaps_between(selection, selection->since_ns, selection->until_ns, ns);
}

int selection_find_hint(struct selection *selection, char **hint)
{
    enum { MOST_NAMED = 3 };
    selection->hint = identity_hint(&selection->identities, &selection->texts);
    *hint = selection->hint ?: *hint;
    if (selection->hint || !selection->cgroup)
        return 0;
    const struct query *query = selection->query;
    AUTO_STATEMENT *row = NULL;
    TRY(format_prepare(
        query->db,
        "SELECT coalesce(t.cgroup, p.cgroup) AS path FROM process p CROSS JOIN task t"
        " ON t.process_id = p.id WHERE p.recording_id = ? AND path != ''"
        " GROUP BY 1 ORDER BY count(*) DESC, 1",
        DB_VALUES(db_integer(selection->recording.message.id)), &row, query->error));
    AUTO_BUFFER known = {0};
    int found, count = 0;
    for (; (found = db_step(row, query->error)) > 0; count++) {
        const char *path = selection_text(selection, selection_keep(selection, row, 0));
        if (cgroup_filter_passes(&selection->cgroups, path))
            return 0;
        if (count < MOST_NAMED)
            buffer_printf(&known, "%s%s", count ? ", " : "", path);
    }
    TRY(found);
    if (count > MOST_NAMED)
        buffer_printf(&known, " and %d more, which 'pmcctl report --by cgroup' lists",
                      count - MOST_NAMED);
    *hint = selection->hint =
        mem_printf("nothing in this recording ran in a cgroup like '%s'; it has %s",
                   selection->cgroup, count ? known.at : "no cgroups");
    return 0;
}

void selection_end_reading(struct selection *selection)
{
    sqlite3_finalize(TAKE(selection->read_process));
    sqlite3_finalize(TAKE(selection->read_task));
    if (selection->owns_transaction)
        sqlite3_exec(selection->query->db, "ROLLBACK", NULL, NULL, NULL);
    selection->owns_transaction = false;
}

void selection_release(struct selection *selection)
{
    selection_end_reading(selection);
    stored_recording_release(&selection->recording);
    vec_free(&selection->pids);
    vec_free(&selection->tids);
    vec_free(&selection->under);
    vec_free(&selection->cpus);
    free(selection->comm);
    free(selection->cgroup);
    cgroup_filter_release(&selection->cgroups);
    identity_filter_release(&selection->identities);
    free(selection->hint);
    intern_free(&selection->texts);
    vec_free(&selection->processes);
    vec_free(&selection->tasks);
    map_free(&selection->process_numbers);
    map_free(&selection->task_numbers);
}

/* Adds the process, and returns its parent's id. */
static int read_process(struct selection *selection, int64_t id, int64_t *parent_id)
{
    sqlite3_stmt *row = selection->read_process;
    db_bind(row, DB_VALUES(db_integer(id)));
    TRY(db_step(row, selection->query->error));
    vec_add(&selection->processes, {.id = id,
                                    .previous_id = sqlite3_column_int64(row, 5),
                                    .pid = sqlite3_column_int(row, 0),
                                    .comm = selection_keep(selection, row, 1),
                                    .exe = selection_keep(selection, row, 2),
                                    .script = selection_keep(selection, row, 6),
                                    .cgroup = selection_keep(selection, row, 3),
                                    .container = selection_keep(selection, row, 7)});
    map_put(&selection->process_numbers, id, 0, selection->processes.len);
    *parent_id = sqlite3_column_int64(row, 4);
    return 0;
}

static struct identity identify(struct selection *selection, const struct selected_process *process,
                                uint32_t cgroup, uint32_t container)
{
    return identity_find(
        &selection->identities, &selection->texts,
        (struct identity_facts){process->comm, process->exe, process->script, cgroup, container});
}

int selection_process(struct selection *selection, int64_t id)
{
    size_t first = selection->processes.len, known;
    int64_t next = id;
    /* Ancestors matter only to `under`. Each is added after its child. */
    while (!(known = map_get(&selection->process_numbers, next, 0))) {
        TRY(read_process(selection, next, &next));
        if (!next || !selection->under.len)
            break;
    }
    bool is_under = known && selection->processes.at[known - 1].is_under;
    for (size_t i = selection->processes.len; i-- > first;) {
        struct selected_process *process = &selection->processes.at[i];
        process->is_under = is_under = is_under || id_list_has(&selection->under, process->pid);
        process->has_chosen_pid =
            (is_under || !selection->under.len) &&
            (!selection->pids.len || id_list_has(&selection->pids, process->pid));
        process->matches =
            process->has_chosen_pid &&
            cgroup_filter_passes(&selection->cgroups, selection_text(selection, process->cgroup)) &&
            identity_passes(&selection->identities, &selection->texts,
                            identify(selection, process, process->cgroup, process->container));
    }
    return (int)map_get(&selection->process_numbers, id, 0) - 1;
}

static bool has_chosen_name(const struct selection *selection, const char *comm)
{
    return selection->comm && selection->has_exact_comm ? text_equal(selection->comm, comm)
                                                        : text_matches(selection->comm, comm);
}

static uint32_t add_task(struct selection *selection, struct selected_task task)
{
    task.matches =
        identity_passes(&selection->identities, &selection->texts, task.identity) &&
        selection->processes.at[task.process].has_chosen_pid &&
        cgroup_filter_passes(&selection->cgroups, selection_text(selection, task.cgroup)) &&
        (!selection->tids.len || id_list_has(&selection->tids, task.tid)) &&
        has_chosen_name(selection, selection_text(selection, task.comm));
    vec_add(&selection->tasks, task);
    return selection->tasks.len - 1;
}

uint32_t selection_add_summed_task(struct selection *selection, uint32_t comm,
                                   struct identity_facts facts)
{
    vec_add(&selection->processes, {.comm = facts.comm,
                                    .exe = facts.exe,
                                    .script = facts.script,
                                    .cgroup = facts.cgroup,
                                    .container = facts.container,
                                    .has_chosen_pid = true});
    return add_task(selection,
                    (struct selected_task){.process = selection->processes.len - 1,
                                           .comm = comm,
                                           .cgroup = facts.cgroup,
                                           .identity = identity_find(&selection->identities,
                                                                     &selection->texts, facts)});
}

int selection_task(struct selection *selection, int64_t id)
{
    size_t known = map_get(&selection->task_numbers, id, 0);
    if (known)
        return (int)known - 1;
    sqlite3_stmt *row = selection->read_task;
    db_bind(row, DB_VALUES(db_integer(id)));
    TRY(db_step(row, selection->query->error));
    int process = selection_process(selection, sqlite3_column_int64(row, 0));
    TRY(process);
    struct selected_task task = {.id = id,
                                 .thread_id = sqlite3_column_int64(row, 1),
                                 .process = process,
                                 .tid = sqlite3_column_int(row, 2),
                                 .comm = selection_keep(selection, row, 3)};
    const struct selected_process *owner = &selection->processes.at[process];
    bool has_cgroup = sqlite3_column_type(row, 4) != SQLITE_NULL;
    task.cgroup = !has_cgroup               ? owner->cgroup
                  : *db_column_text(row, 4) ? selection_keep(selection, row, 4)
                                            : 0;
    task.identity = identify(selection, owner, task.cgroup,
                             has_cgroup ? selection_keep(selection, row, 5) : owner->container);
    uint32_t index = add_task(selection, task);
    map_put(&selection->task_numbers, id, 0, index + 1);
    return (int)index;
}

int selection_find_epoch(const struct selection *selection, struct id_epoch *epoch)
{
    const struct query *query = selection->query;
    struct db_values id = DB_VALUES(db_integer(selection->recording.message.id));
    TRY(db_get_integer(query->db, "SELECT key FROM recording WHERE id = ?", id,
                       &epoch->recording_key, query->error));
    return db_get_integer(query->db, "SELECT max(end_ns) FROM gap WHERE recording_id = ?", id,
                          &epoch->resumed_ns, query->error);
}
