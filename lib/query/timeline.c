#include "query/timeline.h"

#include "base/buffer.h"
#include "base/name.h"
#include "format/migration.h"
#include "query/ranking.h"
#include "query/rows.h"
#include "query/wait_time.h"
#include "query/waiters.h"

enum { MOST_SERIES = 1000, FILE_IN_LABEL = 32 /* columns */ };

#define COLUMNS "time_ns series name label pid tid value samples language module total"

struct timeline {
    struct profile profile, base;
    bool has_base;
    struct grouping grouping;
    rank_list ranks;
    uint32_t *of_entry, *of_rank; /* the number of its rank; by that, its series */
    size_t series;                /* without the last, which is the rest */
    struct {
        uint64_t weight, samples; /* of one step */
        uint64_t total, base_total;
    } * sums;
    uint64_t *in_base;    /* by a rank's number */
    struct intern labels; /* by series + 1 */
    struct rows_writer rows;
};

static const char *name_of(const struct timeline *timeline, size_t series)
{
    if (series < timeline->series)
        return timeline->ranks.at[series].name ?: "[unknown]";
    return timeline->series ? "[other]" : "all";
}

static void add_function(struct buffer *label, const struct rank *rank)
{
    AUTO_FREE char *name = name_with_file(rank->name ?: "[unknown]", rank->module ?: "",
                                          rank_language(rank), FILE_IN_LABEL);
    buffer_add_text(label, name);
}

/* Dashboards tell series apart by their labels alone, so no two may be equal. */
static void label_series(struct timeline *timeline)
{
    const struct grouping *by = &timeline->grouping;
    for (size_t i = 0; i <= timeline->series; i++) {
        AUTO_BUFFER label = {0};
        if (i < timeline->series && grouping_has(by, PMCD__REPORT__BY__FUNCTION))
            add_function(&label, &timeline->ranks.at[i]);
        else
            buffer_add_text(&label, name_of(timeline, i));
        if (i < timeline->series && grouping_has(by, PMCD__REPORT__BY__THREAD))
            buffer_printf(&label, " (%d)", timeline->ranks.at[i].tid);
        if (i < timeline->series && grouping_has(by, PMCD__REPORT__BY__PROCESS))
            buffer_printf(&label, " (%d)", timeline->ranks.at[i].pid);
        size_t length = label.len;
        for (int twin = 2; intern_text(&timeline->labels, label.at) != i + 1; twin++) {
            buffer_truncate(&label, length);
            buffer_printf(&label, " #%d", twin);
        }
    }
}

static int send_step(struct timeline *timeline, int64_t time_ns)
{
    struct rows_writer *rows = &timeline->rows;
    for (size_t i = 0; i <= timeline->series; i++) {
        if (!timeline->sums[i].samples && !timeline->sums[i].weight)
            continue;
        const struct rank *rank = i < timeline->series ? &timeline->ranks.at[i] : NULL;
        bool has_tid = rank && grouping_has(&timeline->grouping, PMCD__REPORT__BY__THREAD),
             has_pid = rank && grouping_has_pid(&timeline->grouping);
        rows_add_integer(rows, time_ns);
        rows_add_integer(rows, (int64_t)i);
        rows_add_text(rows, name_of(timeline, i));
        rows_add_text(rows, intern_get(&timeline->labels, i + 1));
        rows_add_optional(rows, has_pid, has_pid ? rank->pid : 0);
        rows_add_optional(rows, has_tid, has_tid ? rank->tid : 0);
        rows_add_integer(rows, (int64_t)timeline->sums[i].weight);
        rows_add_integer(rows, (int64_t)timeline->sums[i].samples);
        rows_add_text(rows, rank ? rank_language(rank) : NULL);
        rows_add_text(rows, rank ? rank->module : NULL);
        rows_add_integer(rows, (int64_t)timeline->sums[i].total);
        if (timeline->has_base)
            rows_add_integer(rows, (int64_t)timeline->sums[i].base_total);
        TRY(rows_end_row(rows));
        timeline->sums[i].weight = timeline->sums[i].samples = 0;
    }
    return 0;
}

static int send_steps(struct timeline *timeline, const Pmcd__Timeline *request)
{
    const struct profile *profile = &timeline->profile;
    timeline->series = MIN(MIN(request->limit, MOST_SERIES), timeline->ranks.len);
    timeline->sums = mem_zeroed(timeline->series + 1, sizeof(*timeline->sums));
    timeline->of_rank = mem_zeroed(timeline->ranks.len, sizeof(*timeline->of_rank));
    timeline->sums[timeline->series].total = profile->summary.total;
    timeline->sums[timeline->series].base_total = timeline->base.summary.total;
    for (size_t i = 0; i < timeline->ranks.len; i++) {
        const struct rank *rank = &timeline->ranks.at[i];
        timeline->of_rank[rank->number] = MIN(i, timeline->series);
        if (i >= timeline->series)
            continue;
        timeline->sums[timeline->series].total -= timeline->sums[i].total = rank->self;
        timeline->sums[timeline->series].base_total -= timeline->sums[i].base_total =
            timeline->in_base[rank->number];
    }
    label_series(timeline);
    TRY(rows_begin(&timeline->rows, profile->selection.query,
                   timeline->has_base ? COLUMNS " base_total" : COLUMNS));
    vec_each(entry, &profile->entries) {
        uint32_t series = timeline->of_entry
                              ? timeline->of_rank[timeline->of_entry[entry - profile->entries.at]]
                              : 0;
        timeline->sums[series].weight += entry->weight;
        timeline->sums[series].samples += entry->samples;
        if (entry == vec_last(&profile->entries) || entry[1].time_ns != entry->time_ns)
            TRY(send_step(timeline, entry->time_ns));
    }
    return rows_end(&timeline->rows);
}

/* What is the same for a series in two profiles. A pid may have had several images of one name. */
static uint32_t key_of(struct intern *keys, const struct rank *rank)
{
    AUTO_FREE char *key =
        mem_printf("%s\n%s\n%d %d", rank->name ?: "", rank->module ?: "", rank->pid, rank->tid);
    return intern_text(keys, key);
}

static int compare_in_base(const void *a, const void *b, void *in_base)
{
    const struct rank *first = a, *second = b;
    const uint64_t *weights = in_base;
    return COMPARE(weights[second->number], weights[first->number]) ?: COMPARE(second->self, first->self) ?: COMPARE(first->number, second->number);
}

static int rank_by_base(struct timeline *timeline)
{
    AUTO_RANKS ranks = {0};
    AUTO_INTERN keys = {0};
    AUTO_MAP weights = {0};
    TRY(ranking_make(&timeline->base, &timeline->grouping, &ranks, NULL));
    vec_each(rank, &ranks) {
        if (!rank->self) /* it is only ever a caller */
            continue;
        uint32_t key = key_of(&keys, rank);
        map_put(&weights, key, 0, map_get(&weights, key, 0) + rank->self);
    }
    vec_each(rank, &timeline->ranks) {
        uint32_t key = key_of(&keys, rank);
        timeline->in_base[rank->number] = map_get(&weights, key, 0);
        map_remove(&weights, key, 0);
    }
    if (timeline->ranks.len)
        qsort_r(timeline->ranks.at, timeline->ranks.len, sizeof(struct rank), compare_in_base,
                timeline->in_base);
    return 0;
}

static void timeline_release(struct timeline *timeline)
{
    profile_release(&timeline->profile);
    profile_release(&timeline->base);
    free(timeline->in_base);
    vec_free(&timeline->ranks);
    free(timeline->of_entry);
    free(timeline->of_rank);
    free(timeline->sums);
    intern_free(&timeline->labels);
    rows_writer_release(&timeline->rows);
}

int timeline_serve(const struct query *query, const Pmcd__Timeline *request)
{
    CLEANUP(timeline_release)
    struct timeline timeline = {.profile = {request->step_ns, SELECTION_STEPS_FOR_CHARTS},
                                .has_base = request->base_filter};
    if (request->limit)
        TRY(GROUPING_OF(request, &timeline.grouping, query->error));
    if (grouping_has(&timeline.grouping, PMCD__REPORT__BY__TIME))
        return fail(query->error, EINVAL,
                    "a timeline is by time already" CURE "name another key, or none");
    struct profile *profile = &timeline.profile;
    unsigned detail = ranking_detail(&timeline.grouping) | PROFILE_ONLY_LEAVES;
    TRY(timeline.has_base ? profile_load_pair(profile, &timeline.base, query, request->filter,
                                              request->base_filter, detail)
                          : profile_load(profile, query, request->filter, detail));
    if (grouping_has_code(&timeline.grouping) &&
        waiters_apply(&profile->selection, request->by_waiter)) {
        free(waiters_blame(profile, WAITER_CALLER));
        free(waiters_blame(&timeline.base, WAITER_CALLER));
    }
    if (request->limit) {
        timeline.of_entry = mem_zeroed(profile->entries.len, sizeof(*timeline.of_entry));
        TRY(ranking_make(profile, &timeline.grouping, &timeline.ranks, timeline.of_entry));
        timeline.in_base = mem_zeroed(timeline.ranks.len, sizeof(*timeline.in_base));
        TRY(timeline.has_base ? rank_by_base(&timeline) : 0);
    }
    profile->summary.step_ns = profile->step_ns;
    profile->summary.rows = timeline.ranks.len;
    TRY(profile_send_summary(profile));
    return send_steps(&timeline, request);
}

int timeline_serve_losses(const struct query *query, const Pmcd__Filter *filter)
{
    CLEANUP(selection_release) struct selection selection = {0};
    TRY(selection_open(&selection, query, filter));
    selection.reads_sums = !filter || !filter->no_sums;
    Pmcd__Summary summary = PMCD__SUMMARY__INIT;
    summary.recording = &selection.recording.message;
    selection_span(&selection, &summary.since_ns, &summary.until_ns);
    TRY(selection_step(&selection, SELECTION_STEPS_FOR_CHARTS, &summary.step_ns));
    TRY(selection_measure_gaps(&selection, &summary.gap_ns));
    selection_end_reading(&selection);
    TRY(query_send(query, WIRE_REPLY(SUMMARY, summary, &summary)));
    AUTO_STATEMENT *rows = NULL;
    TRY(format_prepare(
        query->db,
        "SELECT time_ns - time_ns % ?4 AS time_ns,"
        " time_ns - time_ns % ?4 + ?4 AS end_ns, reason, sum(count) AS count, unit, NULL AS cause"
        " FROM (SELECT * FROM loss UNION ALL SELECT * FROM past_loss WHERE ?5)"
        " WHERE recording_id = ?1 AND time_ns >= ?2 AND time_ns < ?3"
        " GROUP BY 1, 3 UNION ALL"
        " SELECT start_ns, end_ns, reason, NULL, 'gap', cause FROM gap WHERE recording_id = ?1"
        " AND max(start_ns, end_ns) > ?2 AND min(start_ns, end_ns) < ?3 ORDER BY 1",
        DB_VALUES(db_integer(summary.recording->id), db_integer(selection.since_ns),
                  db_integer(selection.until_ns), db_integer(summary.step_ns),
                  db_integer(selection.reads_sums)),
        &rows, query->error));
    return rows_send_statement(query, rows);
}
