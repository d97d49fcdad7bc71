#include "query/counts.h"

#include "format/migration.h"
#include "query/rows.h"
#include "query/selection.h"

enum { NO_CPU = -1, NO_TASK = -1 };

/* A thread, process or CPU, within one reading if those are kept apart. */
struct group {
    int64_t time_ns;
    int cpu, task; /* the latest task stands for it */
    int64_t task_id, process_id;
    int64_t first_ns, last_ns; /* of its readings */
    int64_t rank;              /* its count of the first event */
};

struct sum {
    const struct group *group;
    uint32_t group_number, event, unit, channel;
    int64_t value, enabled_ns, running_ns;
    double scale;
    uint32_t scaled_unit;
    bool is_unsupported;
};

struct increment {
    int64_t time_ns;
    int cpu;
    int64_t task_id, value, enabled_ns, running_ns;
};

struct summing {
    struct selection selection;
    const Pmcd__Counts *request;
    int64_t step_ns;  /* or 0 */
    struct sum blank; /* of the event that is being read */
    VEC(struct group) groups;
    VEC(struct sum) sums;
    struct map group_numbers, sum_numbers;
    struct map origins;            /* image id -> the id of the first image of its process */
    struct map processes, threads; /* that counts came from */
    bool has_scales, has_unsupported;
    VEC(int64_t) beginnings; /* in order: the times from which a reading can count */
};

/* exec starts a new image, but people count one process. */
static int find_origin(struct summing *summing, int64_t id, int64_t *origin)
{
    if ((*origin = (int64_t)map_get(&summing->origins, id, 0)))
        return 0;
    for (int64_t previous = id; previous && (!*origin || previous < *origin);) {
        int process = selection_process(&summing->selection, *origin = previous);
        TRY(process);
        previous = summing->selection.processes.at[process].previous_id;
    }
    if (*origin)
        map_put(&summing->origins, id, 0, *origin);
    return 0;
}

static bool is_by_identity(Pmcd__Counts__By by)
{
    return by >= PMCD__COUNTS__BY__EXE;
}

/* Returns 1 with the key of the row's group, or 0 if the filter turns it down. */
static int classify(struct summing *summing, int64_t task_id, struct group *group, uint64_t *key)
{
    struct selection *selection = &summing->selection;
    Pmcd__Counts__By by = summing->request->by;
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
    TRY(find_origin(summing, group->process_id, &origin));
    if (!task.matches)
        return 0;
    if (!map_get(&summing->threads, origin, task.tid))
        map_put(&summing->threads, origin, task.tid, summing->threads.count + 1);
    map_put(&summing->processes, origin, 0, 1);
    if (by == PMCD__COUNTS__BY__THREAD || by == PMCD__COUNTS__BY__PROCESS)
        *key = by == PMCD__COUNTS__BY__THREAD ? map_get(&summing->threads, origin, task.tid)
                                              : (uint64_t)origin;
    if (is_by_identity(by))
        *key = task.identity.of[by - PMCD__COUNTS__BY__EXE] + 1;
    return 1;
}

static int add_increment(struct summing *summing, struct increment row)
{
    struct sum blank = summing->blank;
    struct group group = {summing->request->by_reading ? row.time_ns : 0, row.cpu, NO_TASK,
                          .first_ns = row.time_ns};
    group.time_ns -= summing->step_ns ? group.time_ns % summing->step_ns : 0;
    uint64_t key;
    int wanted = classify(summing, row.task_id, &group, &key);
    if (wanted <= 0)
        return wanted;
    if (!map_get(&summing->group_numbers, group.time_ns, key)) {
        vec_add(&summing->groups, group);
        map_put(&summing->group_numbers, group.time_ns, key, summing->groups.len);
    }
    blank.group_number = map_get(&summing->group_numbers, group.time_ns, key) - 1;
    if (!map_get(&summing->sum_numbers, blank.group_number, blank.channel)) {
        vec_add(&summing->sums, blank);
        map_put(&summing->sum_numbers, blank.group_number, blank.channel, summing->sums.len);
    }
    struct sum *sum =
        &summing->sums.at[map_get(&summing->sum_numbers, blank.group_number, blank.channel) - 1];
    struct group *known = &summing->groups.at[blank.group_number];
    known->first_ns = MIN(known->first_ns, row.time_ns);
    known->last_ns = MAX(known->last_ns, row.time_ns);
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
        summing->selection.query,
        summing->groups.len * sizeof(struct group) + summing->sums.len * sizeof(struct sum) +
            (summing->group_numbers.size + summing->sum_numbers.size) * sizeof(struct map_slot));
}

static int read_increments(struct summing *summing, struct sample_span span)
{
    const struct query *query = summing->selection.query;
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
            summing,
            (struct increment){sqlite3_column_int64(row, 0), sqlite3_column_int(row, 1),
                               sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                               sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5)}));
    return found;
}

/* The weights of samples estimate what a counter would have counted. */
static int add_sample(void *summing, const struct stored_sample *sample)
{
    return add_increment(summing, (struct increment){sample->time_ns, sample->cpu, sample->task_id,
                                                     (int64_t)sample->weight});
}

static bool has_counts(const struct selection *selection)
{
    return strcmp(selection->recording.message.kind, "stat") == 0;
}

static int scan(struct summing *summing)
{
    struct selection *selection = &summing->selection;
    const struct query *query = selection->query;
    const Pmcd__Filter *filter = summing->request->filter;
    AUTO_STATEMENT *channel = NULL;
    TRY(format_prepare(
        query->db,
        "SELECT id, event, unit, period, scale, scaled_unit, unsupported FROM channel"
        " WHERE recording_id = ? AND coalesce(id = ?, 1) ORDER BY id",
        DB_VALUES(db_integer(selection->recording.message.id),
                  db_optional(filter && *filter->event ? selection->channel_id : 0, 0)),
        &channel, query->error));
    bool is_counted = has_counts(selection);
    AUTO_SAMPLE_CURSOR samples = {query->db, SAMPLE_TIME, query->error};
    int found;
    for (uint32_t number = 0; (found = db_step(channel, query->error)) > 0; number++) {
        summing->blank = (struct sum){.channel = number,
                                      .event = selection_keep(selection, channel, 1),
                                      .unit = selection_keep(selection, channel, 2),
                                      .scale = sqlite3_column_double(channel, 4),
                                      .scaled_unit = selection_keep(selection, channel, 5),
                                      .is_unsupported = sqlite3_column_int(channel, 6)};
        summing->has_scales |= summing->blank.scale > 0;
        summing->has_unsupported |= summing->blank.is_unsupported;
        struct sample_span span = {sqlite3_column_int64(channel, 0),
                                   sqlite3_column_int64(channel, 3), selection->since_ns,
                                   selection->until_ns};
        TRY(is_counted ? read_increments(summing, span)
                       : sample_cursor_each(&samples, span, add_sample, summing));
        /* An event of which there is nothing must still show as not counted. */
        if (!summing->request->by && !summing->request->by_reading &&
            !map_get(&summing->sum_numbers, 0, number)) {
            if (!summing->groups.len) {
                vec_add(&summing->groups, {0, NO_CPU, NO_TASK});
                map_put(&summing->group_numbers, 0, 0, 1);
            }
            vec_add(&summing->sums, summing->blank);
        }
    }
    return found;
}

static int find_reading_before(const struct selection *selection, int64_t limit_ns, int64_t *ns)
{
    return db_get_integer(selection->query->db,
                          "SELECT max(time_ns) FROM increment WHERE channel_id = ? AND time_ns < ?",
                          DB_VALUES(db_integer(selection->channel_id), db_integer(limit_ns)), ns,
                          selection->query->error);
}

/* A reading holds all since the one before it, so the selected ones do not cover the same time as
 * the filter does. Gives 0 if there are none. */
static int measure_readings(const struct selection *selection, int64_t *ns)
{
    const Pmcd__Recording *recording = &selection->recording.message;
    int64_t previous = 0, last = 0, last_of_all = 0, gap_ns = 0;
    TRY(find_reading_before(selection, selection->since_ns, &previous));
    TRY(find_reading_before(selection, selection->until_ns, &last));
    TRY(find_reading_before(selection, INT64_MAX, &last_of_all));
    *ns = 0;
    if (last <= previous)
        return 0;
    int64_t since_ns = MAX(MAX(recording->started_ns, recording->expired_ns), previous),
            until_ns = last == last_of_all ? recording->stopped_ns ?: last : last;
    TRY(selection_measure_gaps_between(selection, since_ns, until_ns, &gap_ns));
    *ns = MAX(until_ns - since_ns - gap_ns, 0);
    return 0;
}

/* The reading after the window holds the window's last part. */
static int take_in_next_reading(struct selection *selection)
{
    int64_t next = 0;
    TRY(db_get_integer(
        selection->query->db,
        "SELECT min(time_ns) FROM increment WHERE channel_id = ? AND time_ns >= ?",
        DB_VALUES(db_integer(selection->channel_id), db_integer(selection->until_ns)), &next,
        selection->query->error));
    if (next && selection->until_ns > selection->recording.message.started_ns)
        selection->until_ns = next + (next < INT64_MAX);
    return 0;
}

static bool tells_spans(const struct summing *summing)
{
    return summing->request->overlap && summing->request->by_reading &&
           has_counts(&summing->selection);
}

static int list_beginnings(struct summing *summing)
{
    const struct selection *selection = &summing->selection;
    const Pmcd__Recording *recording = &selection->recording.message;
    int64_t first = 0;
    TRY(find_reading_before(selection, selection->since_ns, &first));
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(selection->query->db,
                   "SELECT ?3 UNION SELECT end_ns FROM gap WHERE recording_id = ?1 AND end_ns > ?3"
                   " UNION SELECT time_ns FROM increment WHERE channel_id = ?2 AND time_ns > ?3"
                   " AND time_ns < ?4 ORDER BY 1",
                   DB_VALUES(db_integer(recording->id), db_integer(selection->channel_id),
                             db_integer(first ?: MAX(recording->started_ns, recording->expired_ns)),
                             db_integer(selection->until_ns)),
                   &row, selection->query->error));
    int found;
    while ((found = db_step(row, selection->query->error)) > 0)
        vec_add(&summing->beginnings, sqlite3_column_int64(row, 0));
    return found;
}

static int find_hint(struct selection *selection, bool has_readings, char **hint)
{
    if (!has_readings)
        *hint = "no reading falls in that time; counts are stored each second, or each -I";
    else if (selection_filters_tasks(selection) || selection->cpus.len)
        *hint = "no count passes the filter; 'stat --by' tells more of them apart";
    return selection_find_hint(selection, hint);
}

static int compare_sums(const void *a, const void *b)
{
    const struct sum *first = a, *second = b;
    int order = COMPARE(first->group->time_ns, second->group->time_ns)
                    ?: COMPARE(second->group->rank, first->group->rank);
    return order ?: COMPARE(first->group_number, second->group_number) ?: COMPARE(first->channel, second->channel);
}

static void add_owner(const struct summing *summing, const struct group *group,
                      struct rows_writer *rows)
{
    const struct selection *selection = &summing->selection;
    Pmcd__Counts__By by = summing->request->by;
    if (by == PMCD__COUNTS__BY__CPU)
        rows_add_optional(rows, group->cpu != NO_CPU, group->cpu);
    if (by == PMCD__COUNTS__BY__TOTAL || by == PMCD__COUNTS__BY__CPU)
        return;
    const struct selected_task *task =
        group->task == NO_TASK ? NULL : &selection->tasks.at[group->task];
    if (is_by_identity(by)) {
        uint32_t name = task ? task->identity.of[by - PMCD__COUNTS__BY__EXE] : 0;
        rows_add_text(rows, !task  ? "[unattributed]"
                            : name ? selection_text(selection, name)
                                   : "[none]");
        return;
    }
    const struct selected_process *process = task ? &selection->processes.at[task->process] : NULL;
    rows_add_text(rows, !task ? "[unattributed]"
                              : selection_text(selection, by == PMCD__COUNTS__BY__THREAD
                                                              ? task->comm
                                                              : process->comm));
    rows_add_optional(rows, task, task ? process->pid : 0);
    if (by == PMCD__COUNTS__BY__THREAD)
        rows_add_optional(rows, task, task ? task->tid : 0);
}

static int send_sums(struct summing *summing)
{
    static const char *const owners[] = {"", "name pid tid ", "name pid ", "cpu "};
    const Pmcd__Counts *request = summing->request;
    AUTO_FREE char *columns = mem_printf(
        "%s%s%sevent unit value enabled_ns running_ns%s%s", request->by_reading ? "time_ns " : "",
        tells_spans(summing) ? "begin_ns end_ns " : "",
        is_by_identity(request->by) ? "name " : owners[request->by],
        summing->has_scales ? " scale scaled_unit" : "",
        summing->has_unsupported ? " supported" : "");
    AUTO_ROWS rows;
    TRY(rows_begin(&rows, summing->selection.query, columns));
    const int64_t *beginning = summing->beginnings.at;
    vec_each(sum, &summing->sums) {
        bool has_run = sum->value || sum->running_ns;
        bool is_ownerless = request->by == PMCD__COUNTS__BY__CPU
                                ? sum->group->cpu == NO_CPU
                                : request->by && sum->group->task == NO_TASK;
        if (is_ownerless && !sum->value)
            continue;
        if (request->by_reading)
            rows_add_integer(&rows, sum->group->time_ns);
        if (tells_spans(summing)) {
            while (beginning > summing->beginnings.at && *beginning >= sum->group->first_ns)
                beginning--;
            while (beginning < vec_last(&summing->beginnings) &&
                   beginning[1] < sum->group->first_ns)
                beginning++;
            rows_add_integer(&rows, *beginning);
            rows_add_integer(&rows, sum->group->last_ns);
        }
        add_owner(summing, sum->group, &rows);
        rows_add_text(&rows, selection_text(&summing->selection, sum->event));
        rows_add_text(&rows, selection_text(&summing->selection, sum->unit));
        rows_add_optional(&rows, has_run, sum->value);
        rows_add_integer(&rows, sum->enabled_ns);
        rows_add_integer(&rows, sum->running_ns);
        if (summing->has_scales) {
            if (sum->scale > 0)
                rows_add_real(&rows, sum->scale);
            else
                rows_add_text(&rows, NULL);
            rows_add_text(&rows, sum->scale > 0
                                     ? selection_text(&summing->selection, sum->scaled_unit)
                                     : NULL);
        }
        if (summing->has_unsupported)
            rows_add_integer(&rows, !sum->is_unsupported);
        TRY(rows_end_row(&rows));
    }
    return rows_end(&rows);
}

static void summing_release(struct summing *summing)
{
    selection_release(&summing->selection);
    vec_free(&summing->groups);
    vec_free(&summing->beginnings);
    vec_free(&summing->sums);
    map_free(&summing->group_numbers);
    map_free(&summing->sum_numbers);
    map_free(&summing->origins);
    map_free(&summing->processes);
    map_free(&summing->threads);
}

int counts_serve(const struct query *query, const Pmcd__Counts *request)
{
    if ((unsigned)request->by > PMCD__COUNTS__BY__CONTAINER)
        return fail(query->error, ENOTSUP,
                    "this version cannot split counts by that" CURE "upgrade it");
    CLEANUP(summing_release) struct summing summing = {.request = request};
    TRY(selection_open(&summing.selection, query, request->filter));
    if ((summing.step_ns = request->by_reading ? request->step_ns : 0))
        TRY(selection_step(&summing.selection, SELECTION_STEPS_FOR_CHARTS, &summing.step_ns));
    if (request->overlap)
        TRY(take_in_next_reading(&summing.selection));
    if (tells_spans(&summing))
        TRY(list_beginnings(&summing));
    TRY(scan(&summing));
    Pmcd__Summary summary = PMCD__SUMMARY__INIT;
    TRY(selection_measure_gaps(&summing.selection, &summary.gap_ns));
    bool is_counted = has_counts(&summing.selection);
    if (is_counted)
        TRY(measure_readings(&summing.selection, &summary.counted_ns));
    if (!summing.sum_numbers.count)
        TRY(is_counted ? find_hint(&summing.selection, summary.counted_ns, &summary.hint)
                       : selection_find_hint(&summing.selection, &summary.hint));
    selection_end_reading(&summing.selection);
    vec_each(group, &summing.groups)
        if (request->by == PMCD__COUNTS__BY__CPU)
            group->rank = -group->cpu;
    vec_each(sum, &summing.sums)
        sum->group = &summing.groups.at[sum->group_number];
    vec_sort(&summing.sums, compare_sums);

    summary.recording = &summing.selection.recording.message;
    summary.step_ns = summing.step_ns;
    selection_span(&summing.selection, &summary.since_ns, &summary.until_ns);
    summary.threads = summing.threads.count;
    summary.processes = summing.processes.count;
    TRY(query_send(query, WIRE_REPLY(SUMMARY, summary, &summary)));
    return send_sums(&summing);
}
