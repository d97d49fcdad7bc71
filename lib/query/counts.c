#include "query/counts.h"

#include "query/rows.h"
#include "query/selection.h"

enum { NO_CPU = -1, NO_TASK = -1 };

/* A thread, process or CPU, within one reading if those are kept apart. */
struct group {
    int64_t time_ns;
    int cpu, task; /* the latest task stands for it */
    int64_t task_id, process_id;
    int64_t rank; /* its count of the first event */
};

struct sum {
    const struct group *group;
    uint32_t group_number, event, unit, channel;
    int64_t value, enabled_ns, running_ns;
};

struct increment {
    int64_t time_ns;
    int cpu;
    int64_t task_id, value, enabled_ns, running_ns;
};

struct tallying {
    struct selection selection;
    const Pmcd__Counts *request;
    int64_t step_ns;  /* or 0 */
    struct sum blank; /* of the event that is being read */
    VEC(struct group) groups;
    VEC(struct sum) sums;
    struct map group_numbers, sum_numbers;
    struct map origins;            /* image id -> the id of the first image of its process */
    struct map processes, threads; /* that counts came from */
};

/* exec starts a new image, but people count one process. */
static int find_origin(struct tallying *tallying, int64_t id, int64_t *origin)
{
    if ((*origin = (int64_t)map_get(&tallying->origins, id, 0)))
        return 0;
    for (int64_t previous = id; previous && (!*origin || previous < *origin);) {
        int process = selection_process(&tallying->selection, *origin = previous);
        TRY(process);
        previous = tallying->selection.processes.at[process].previous_id;
    }
    if (*origin)
        map_put(&tallying->origins, id, 0, *origin);
    return 0;
}

/* Returns 1 with the key of the row's group, or 0 if the filter turns it down. */
static int classify(struct tallying *tallying, int64_t task_id, struct group *group, uint64_t *key)
{
    struct selection *selection = &tallying->selection;
    Pmcd__Counts__By by = tallying->request->by;
    *key = by == PMCD__COUNTS__BY__CPU ? group->cpu + 1 : 0;
    if (selection->cpus.len && !id_list_has(&selection->cpus, group->cpu))
        return 0;
    if (!task_id)
        return !selection_filters_tasks(selection);
    group->task_id = task_id;
    TRY(group->task = selection_task(selection, task_id));
    struct selected_task task = selection->tasks.at[group->task];
    int64_t origin;
    group->process_id = selection->processes.at[task.process].id;
    TRY(find_origin(tallying, group->process_id, &origin));
    if (!task.matches)
        return 0;
    if (!map_get(&tallying->threads, origin, task.tid))
        map_put(&tallying->threads, origin, task.tid, tallying->threads.count + 1);
    map_put(&tallying->processes, origin, 0, 1);
    if (by == PMCD__COUNTS__BY__THREAD || by == PMCD__COUNTS__BY__PROCESS)
        *key = by == PMCD__COUNTS__BY__THREAD ? map_get(&tallying->threads, origin, task.tid)
                                              : (uint64_t)origin;
    return 1;
}

static int add_increment(struct tallying *tallying, struct increment row)
{
    struct sum blank = tallying->blank;
    struct group group = {tallying->request->by_reading ? row.time_ns : 0, row.cpu, NO_TASK};
    group.time_ns -= tallying->step_ns ? group.time_ns % tallying->step_ns : 0;
    uint64_t key;
    int wanted = classify(tallying, row.task_id, &group, &key);
    if (wanted <= 0)
        return wanted;
    if (!map_get(&tallying->group_numbers, group.time_ns, key)) {
        vec_add(&tallying->groups, group);
        map_put(&tallying->group_numbers, group.time_ns, key, tallying->groups.len);
    }
    blank.group_number = map_get(&tallying->group_numbers, group.time_ns, key) - 1;
    if (!map_get(&tallying->sum_numbers, blank.group_number, blank.channel)) {
        vec_add(&tallying->sums, blank);
        map_put(&tallying->sum_numbers, blank.group_number, blank.channel, tallying->sums.len);
    }
    struct sum *sum =
        &tallying->sums.at[map_get(&tallying->sum_numbers, blank.group_number, blank.channel) - 1];
    struct group *known = &tallying->groups.at[blank.group_number];
    /* Tasks get their ids as they are met, which on two CPUs need not be in the order of execs. */
    if ((COMPARE(group.process_id, known->process_id) ?: COMPARE(group.task_id, known->task_id)) >
        0) {
        known->process_id = group.process_id;
        known->task = group.task;
        known->task_id = group.task_id;
    }
    /* A file from elsewhere can hold any numbers. */
    __builtin_add_overflow(sum->value, row.value, &sum->value);
    __builtin_add_overflow(sum->enabled_ns, row.enabled_ns, &sum->enabled_ns);
    __builtin_add_overflow(sum->running_ns, row.running_ns, &sum->running_ns);
    if (blank.channel == 0)
        known->rank = sum->value;
    return query_check_view(
        tallying->selection.query,
        tallying->groups.len * sizeof(struct group) + tallying->sums.len * sizeof(struct sum) +
            (tallying->group_numbers.size + tallying->sum_numbers.size) * sizeof(struct map_slot));
}

static int read_increments(struct tallying *tallying, struct sample_span span)
{
    const struct query *query = tallying->selection.query;
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(query->db,
                   "SELECT time_ns, cpu, task_id, value, enabled_ns, running_ns FROM increment"
                   " WHERE channel_id = ? AND time_ns >= ? AND time_ns < ?",
                   DB_VALUES(db_integer(span.channel_id), db_integer(span.since_ns),
                             db_integer(span.until_ns)),
                   &row, query->error));
    int found;
    while ((found = db_step(row, query->error)) > 0)
        TRY(add_increment(
            tallying,
            (struct increment){sqlite3_column_int64(row, 0), sqlite3_column_int(row, 1),
                               sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                               sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5)}));
    return found;
}

/* The weights of samples estimate what a counter would have counted. */
static int add_sample(void *tallying, const struct stored_sample *sample)
{
    return add_increment(tallying, (struct increment){sample->time_ns, sample->cpu, sample->task_id,
                                                      (int64_t)sample->weight});
}

static int scan(struct tallying *tallying)
{
    struct selection *selection = &tallying->selection;
    const struct query *query = selection->query;
    const Pmcd__Filter *filter = tallying->request->filter;
    AUTO_STATEMENT *channel = NULL;
    TRY(db_prepare(
        query->db,
        "SELECT id, event, unit, period FROM channel WHERE recording_id = ? AND coalesce(id = "
        "?, 1) ORDER BY id",
        DB_VALUES(db_integer(selection->recording.message.id),
                  db_optional(filter && *filter->event ? selection->channel_id : 0, 0)),
        &channel, query->error));
    bool is_counted = strcmp(selection->recording.message.kind, "stat") == 0;
    AUTO_SAMPLE_CURSOR samples = {query->db, SAMPLE_TIME, query->error};
    int found;
    for (uint32_t number = 0; (found = db_step(channel, query->error)) > 0; number++) {
        tallying->blank = (struct sum){.channel = number,
                                       .event = selection_keep(selection, channel, 1),
                                       .unit = selection_keep(selection, channel, 2)};
        struct sample_span span = {sqlite3_column_int64(channel, 0),
                                   sqlite3_column_int64(channel, 3), selection->since_ns,
                                   selection->until_ns};
        TRY(is_counted ? read_increments(tallying, span)
                       : sample_cursor_each(&samples, span, add_sample, tallying));
        /* An event of which there is nothing must still show as not counted. */
        if (!tallying->request->by && !tallying->request->by_reading &&
            !map_get(&tallying->sum_numbers, 0, number)) {
            if (!tallying->groups.len) {
                vec_add(&tallying->groups, {0, NO_CPU, NO_TASK});
                map_put(&tallying->group_numbers, 0, 0, 1);
            }
            vec_add(&tallying->sums, tallying->blank);
        }
    }
    return found;
}

static int compare_sums(const void *a, const void *b)
{
    const struct sum *first = a, *second = b;
    int order = COMPARE(first->group->time_ns, second->group->time_ns)
                    ?: COMPARE(second->group->rank, first->group->rank);
    return order ?: COMPARE(first->group_number, second->group_number) ?: COMPARE(first->channel, second->channel);
}

static void add_owner(const struct tallying *tallying, const struct group *group,
                      struct rows_writer *rows)
{
    const struct selection *selection = &tallying->selection;
    Pmcd__Counts__By by = tallying->request->by;
    if (by == PMCD__COUNTS__BY__CPU)
        rows_add_optional(rows, group->cpu != NO_CPU, group->cpu);
    if (by != PMCD__COUNTS__BY__THREAD && by != PMCD__COUNTS__BY__PROCESS)
        return;
    const struct selected_task *task =
        group->task == NO_TASK ? NULL : &selection->tasks.at[group->task];
    const struct selected_process *process = task ? &selection->processes.at[task->process] : NULL;
    rows_add_text(rows, !task ? "[unattributed]"
                              : selection_text(selection, by == PMCD__COUNTS__BY__THREAD
                                                              ? task->comm
                                                              : process->comm));
    rows_add_optional(rows, task, task ? process->pid : 0);
    if (by == PMCD__COUNTS__BY__THREAD)
        rows_add_optional(rows, task, task ? task->tid : 0);
}

static int send_sums(struct tallying *tallying)
{
    static const char *const owners[] = {"", "name pid tid ", "name pid ", "cpu "};
    const Pmcd__Counts *request = tallying->request;
    AUTO_FREE char *columns =
        mem_printf("%s%sevent unit value enabled_ns running_ns",
                   request->by_reading ? "time_ns " : "", owners[request->by]);
    AUTO_ROWS rows;
    TRY(rows_begin(&rows, tallying->selection.query, columns));
    vec_each(sum, &tallying->sums) {
        bool has_run = sum->value || sum->running_ns;
        bool is_ownerless = request->by == PMCD__COUNTS__BY__CPU
                                ? sum->group->cpu == NO_CPU
                                : request->by && sum->group->task == NO_TASK;
        if (is_ownerless && !sum->value)
            continue;
        if (request->by_reading)
            rows_add_integer(&rows, sum->group->time_ns);
        add_owner(tallying, sum->group, &rows);
        rows_add_text(&rows, selection_text(&tallying->selection, sum->event));
        rows_add_text(&rows, selection_text(&tallying->selection, sum->unit));
        rows_add_optional(&rows, has_run, sum->value);
        rows_add_integer(&rows, sum->enabled_ns);
        rows_add_integer(&rows, sum->running_ns);
        TRY(rows_end_row(&rows));
    }
    return rows_end(&rows);
}

static void tallying_release(struct tallying *tallying)
{
    selection_release(&tallying->selection);
    vec_free(&tallying->groups);
    vec_free(&tallying->sums);
    map_free(&tallying->group_numbers);
    map_free(&tallying->sum_numbers);
    map_free(&tallying->origins);
    map_free(&tallying->processes);
    map_free(&tallying->threads);
}

int counts_serve(const struct query *query, const Pmcd__Counts *request)
{
    if ((unsigned)request->by > PMCD__COUNTS__BY__CPU)
        return fail(query->error, ENOTSUP,
                    "this version cannot split counts by that" CURE "upgrade it");
    CLEANUP(tallying_release) struct tallying tallying = {.request = request};
    TRY(selection_open(&tallying.selection, query, request->filter));
    if ((tallying.step_ns = request->by_reading ? request->step_ns : 0))
        TRY(selection_step(&tallying.selection, &tallying.step_ns));
    TRY(scan(&tallying));
    Pmcd__Summary summary = PMCD__SUMMARY__INIT;
    TRY(selection_measure_gaps(&tallying.selection, &summary.gap_ns));
    if (!tallying.sums.len)
        TRY(selection_find_hint(&tallying.selection, &summary.hint));
    selection_end_reading(&tallying.selection);
    vec_each(group, &tallying.groups)
        if (request->by == PMCD__COUNTS__BY__CPU)
            group->rank = -group->cpu;
    vec_each(sum, &tallying.sums)
        sum->group = &tallying.groups.at[sum->group_number];
    vec_sort(&tallying.sums, compare_sums);

    summary.recording = &tallying.selection.recording.message;
    summary.step_ns = tallying.step_ns;
    selection_span(&tallying.selection, &summary.since_ns, &summary.until_ns);
    summary.threads = tallying.threads.count;
    summary.processes = tallying.processes.count;
    TRY(query_send(query, WIRE_REPLY(SUMMARY, summary, &summary)));
    return send_sums(&tallying);
}
