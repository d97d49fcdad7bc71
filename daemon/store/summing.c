#include "store/summing.h"

#include "query/samples.h"
#include "query/sums.h"
#include "store/folding.h"
#include "store/history.h"
#include "store/sum_writer.h"

enum {
    BURST_ROWS = 1024,
    FEW_ROWS = 2048,
    FEWEST_ROWS = 128,
    NODES_PER_ROW = 16,    /* in a full dictionary */
    MOST_SAMPLES = 600000, /* in one transaction */
};
static const size_t rows_of_level[SUM_LEVELS] = {6144, 8192, 16384};
static const uint64_t ample_cap = UINT64_C(1) << 31;

struct building {
    struct writer *writer;
    const struct summing *summing;
    struct sum_step step;
    int64_t from_ns;            /* where what is new to it begins */
    VEC(struct sum_step) parts; /* of the level below, and the step that it replaces */
    struct profile profile;
    struct sum_reader sums;
    struct stack_reader *stacks;
    sum_row_list rows;
};

static void building_release(struct building *building)
{
    stack_reader_freep(&building->stacks);
    sum_reader_release(&building->sums);
    profile_release(&building->profile);
    vec_free(&building->parts);
    vec_free(&building->rows);
}

/* Of anything that is not summed yet; INT64_MAX if there is none. */
static int64_t find_next(struct writer *writer, const struct summing *summing, int64_t from_ns)
{
    struct db_values values = DB_VALUES(db_integer(summing->recording_id), db_integer(from_ns),
                                        db_integer(summing->level - 1));
    int64_t next_ns =
        summing->level
            ? writer_get(writer,
                         "SELECT since_ns FROM sum_step WHERE level = ?3 AND recording_id = ?1"
                         " AND until_ns > ?2 AND since_ns >= ?2 ORDER BY until_ns LIMIT 1",
                         values)
            : writer_get(writer,
                         "SELECT min((SELECT min(time_ns) FROM sample WHERE channel_id = c.id AND"
                         " time_ns >= ?2) - iif(event IN " HISTORY_WAITS ", ?3, 0))"
                         " FROM channel c WHERE recording_id = ?1",
                         DB_VALUES(values.at[0], values.at[1], db_integer(SCHEMA_LONGEST_WAIT_NS)));
    return next_ns ? MAX(next_ns, from_ns) : INT64_MAX;
}

/* A burst is summed by the second, so the steps around it end where it begins and ends. */
static void fit_to_bursts(struct building *building, int64_t next_ns)
{
    struct sum_step *step = &building->step;
    struct db_values values =
        DB_VALUES(db_integer(building->summing->recording_id), db_integer(next_ns));
#define OF_LATEST_BURST(column) \
    "SELECT " column            \
    " FROM burst WHERE recording_id = ? AND start_ns <= ? ORDER BY start_ns DESC LIMIT 1"
    int64_t start_ns = writer_get(building->writer, OF_LATEST_BURST("start_ns"), values),
            end_ns = writer_get(building->writer, OF_LATEST_BURST("end_ns"), values),
            later_ns = writer_get(
                building->writer,
                "SELECT min(start_ns) FROM burst WHERE recording_id = ? AND start_ns > ?", values),
            second_ns = next_ns - next_ns % SECOND;
    step->is_burst = next_ns < end_ns;
    step->since_ns = MAX(step->since_ns, step->is_burst ? MAX(start_ns, second_ns) : end_ns);
    step->until_ns = MIN(step->until_ns, step->is_burst ? MIN(end_ns, second_ns + SECOND) : later_ns ?: INT64_MAX);
}

/* At a high rate, a step is summed in several goes. */
static int64_t longest_go(struct writer *writer, int64_t recording_id)
{
    int64_t ns =
        writer_get(writer,
                   "SELECT 1.0 * ?2 * (updated_ns - max(started_ns, coalesce(expired_ns, 0)))"
                   " / samples FROM recording WHERE id = ?1 AND samples > ?2",
                   DB_VALUES(db_integer(recording_id), db_integer(MOST_SAMPLES)));
    return ns > 0 && ns < sum_length(0) ? MAX(ns, SECOND) : sum_length(0);
}

static void choose_span(struct building *building, int64_t next_ns, int64_t coarser_ns)
{
    const struct summing *summing = building->summing;
    struct sum_step *step = &building->step;
    int64_t length = sum_length(summing->level);
    step->level = summing->level;
    step->since_ns = next_ns - next_ns % length;
    step->until_ns = MIN(step->since_ns + length, summing->limit_ns);
    /* No step may reach across the end of a coarser one. */
    if (next_ns < coarser_ns)
        step->until_ns = MIN(step->until_ns, coarser_ns);
    else
        step->since_ns = MAX(step->since_ns, coarser_ns);
    if (summing->level == 0) {
        fit_to_bursts(building, next_ns);
        step->until_ns =
            MIN(step->until_ns, next_ns + longest_go(building->writer, summing->recording_id));
    }
    building->from_ns = MAX(building->from_ns, step->since_ns);
}

static int list_parts(struct building *building)
{
    struct sum_step *step = &building->step;
    struct writer *writer = building->writer;
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(
        writer->db,
        "SELECT " SUM_STEP_COLUMNS " FROM sum_step WHERE recording_id = ?1 AND level = ?2"
        " AND until_ns > ?3 AND since_ns >= ?3 UNION ALL"
        " SELECT " SUM_STEP_COLUMNS " FROM sum_step WHERE recording_id = ?1 AND level = ?2 - 1"
        " AND until_ns > ?4 AND until_ns <= ?5 AND since_ns >= ?4",
        DB_VALUES(db_integer(building->summing->recording_id), db_integer(step->level),
                  db_integer(step->since_ns), db_integer(building->from_ns),
                  db_integer(step->until_ns)),
        &row, &writer->error));
    int found;
    step->since_ns = building->from_ns;
    while ((found = db_step(row, &writer->error)) > 0) {
        vec_add(&building->parts, sum_step_of_row(row));
        step->since_ns = MIN(step->since_ns, vec_last(&building->parts)->since_ns);
    }
    return found;
}

static size_t scale_to_cap(const struct summing *summing, size_t rows)
{
    return MAX(rows * MIN(summing->cap, ample_cap) / ample_cap, FEWEST_ROWS);
}

/* A small machine's stacks are rarer, and would else cost it more to sum than to sample. */
static size_t most_rows(const struct building *building)
{
    size_t rows = building->step.is_burst ? BURST_ROWS : rows_of_level[building->step.level];
    uint64_t samples = 0;
    vec_each(entry, &building->profile.entries)
        samples += entry->samples;
    return scale_to_cap(building->summing, MIN(rows, MAX(samples / 4, FEW_ROWS)));
}

static int add_event(struct building *building, const char *event)
{
    struct profile *profile = &building->profile;
    struct selection *selection = &profile->selection;
    TRY(selection_choose_event(selection, event));
    vec_each(part, &building->parts)
        TRY(sum_reader_add(&building->sums, part));
    if (building->step.level == 0)
        TRY(samples_read(profile, building->stacks, building->from_ns, building->step.until_ns));
    folding_apply(profile, most_rows(building));
    vec_each(entry, &profile->entries)
        vec_add(&building->rows, {selection->channel_id, selection->period, entry->samples,
                                  entry->weight, entry->node, entry->task, entry->cut});
    free(profile_take_entries(profile));
    return 0;
}

static int build(struct building *building)
{
    static const struct query_caller caller = {0};
    struct writer *writer = building->writer;
    const struct summing *summing = building->summing;
    const struct query query = {writer->db, &caller, NULL, &writer->error};
    struct profile *profile = building->sums.profile = &building->profile;
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    AUTO_FREE char *id = mem_printf("%lld", (long long)summing->recording_id);
    filter.recording = id;
    profile_begin(profile, PROFILE_STACKS | PROFILE_TASKS | PROFILE_ONLY_IDENTITIES);
    TRY(list_parts(building));
    TRY(selection_open(&profile->selection, &query, &filter));
    TRY(stack_reader_new(profile, &building->stacks));
    const Pmcd__Recording *recording = &profile->selection.recording.message;
    for (size_t i = 0; i < recording->n_events; i++)
        if (!text_equal(recording->events[i], SCHEMA_INUSE))
            TRY(add_event(building, recording->events[i]));
    if (recording->has_wakers)
        TRY(add_event(building, SCHEMA_WAKERS));
    /* A name must not outlast its sums by much, and a dictionary goes only as a whole. */
    int64_t lifetime_ns = history_age_of(summing->level, summing->history_age_ns) / 3;
    if (building->rows.len)
        sum_writer_add(writer, profile, building->step, &building->rows,
                       (int64_t)scale_to_cap(summing, rows_of_level[summing->level]) *
                           NODES_PER_ROW,
                       building->step.since_ns - lifetime_ns);
    if (building->parts.len && building->parts.at->level == summing->level)
        history_remove_step(writer, building->parts.at->id);
    return 0;
}

void summing_advance(struct writer *writer, const struct summing *summing)
{
    int64_t id = summing->recording_id,
            from_ns = history_begin_level(writer, id, summing->level,
                                          MIN(summing->oldest_ns, summing->limit_ns)),
            next_ns = find_next(writer, summing, from_ns), until_ns = summing->limit_ns;
    if (next_ns < summing->limit_ns) {
        CLEANUP(building_release) struct building building = {writer, summing, .from_ns = from_ns};
        choose_span(&building, next_ns, history_summed_until(writer, id, summing->level + 1));
        if (writer->error.code || build(&building) < 0)
            return;
        until_ns = building.step.until_ns;
    }
    history_note_summed(writer, id, summing->level, until_ns);
}
