#include "query/filling.h"

#include "format/migration.h"
#include "query/frames.h"
#include "query/marks.h"
#include "query/parts.h"
#include "query/samples.h"
#include "query/sum_plan.h"
#include "query/sums.h"
#include "query/wait_time.h"
#include "query/waiters.h"

static int read_samples(struct profile *profile, int64_t since_ns, int64_t until_ns)
{
    CLEANUP(stack_reader_freep) struct stack_reader *stacks = NULL;
    TRY(stack_reader_new(profile, &stacks));
    TRY(stack_reader_use_cache(stacks));
    TRY(samples_read(profile, stacks, since_ns, until_ns));
    return stack_reader_share(stacks);
}

static int read_plan(struct profile *profile, const sum_plan *plan)
{
    CLEANUP(stack_reader_freep) struct stack_reader *stacks = NULL;
    AUTO_SUM_READER sums = {profile};
    TRY(stack_reader_new(profile, &stacks));
    profile->is_unordered = wait_time_applies(&profile->selection);
    vec_each(step, plan)
        TRY(step->id ? sum_reader_add(&sums, step)
                     : samples_read(profile, stacks, step->since_ns, step->until_ns));
    return 0;
}

static int list_bursts(struct profile *profile)
{
    struct selection *selection = &profile->selection;
    AUTO_STATEMENT *row = NULL;
    TRY(format_prepare(
        selection->query->db,
        "SELECT * FROM (SELECT start_ns, end_ns, frequency, cause FROM burst WHERE"
        " recording_id = ? AND end_ns > ? AND start_ns < ? ORDER BY 1 DESC LIMIT 300)"
        " ORDER BY 1",
        DB_VALUES(db_integer(selection->recording.message.id),
                  db_integer(MAX(selection->since_ns, selection_earliest(selection))),
                  db_integer(selection->until_ns)),
        &row, selection->query->error));
    int found;
    while ((found = db_step(row, selection->query->error)) > 0) {
        Pmcd__Burst *burst = NEW(Pmcd__Burst);
        pmcd__burst__init(burst);
        burst->start_ns = sqlite3_column_int64(row, 0);
        burst->end_ns = sqlite3_column_int64(row, 1);
        burst->frequency = sqlite3_column_int64(row, 2);
        burst->cause = (char *)selection_text(selection, selection_keep(selection, row, 3));
        vec_add(&profile->bursts, burst);
    }
    WIRE_LEND(profile->summary, bursts, profile->bursts);
    return found;
}

static int count_lost(struct profile *profile)
{
    struct selection *selection = &profile->selection;
    AUTO_STATEMENT *row = NULL;
    TRY(format_prepare(
        selection->query->db,
        "SELECT sum(count), reason, unit FROM (SELECT * FROM loss UNION ALL SELECT * FROM past_loss"
        " WHERE ?4) WHERE recording_id = ?1 AND time_ns >= ?2 AND time_ns < ?3"
        " GROUP BY 2, 3 ORDER BY 1",
        DB_VALUES(db_integer(selection->recording.message.id), db_integer(selection->since_ns),
                  db_integer(selection->until_ns), db_integer(selection->reads_sums)),
        &row, selection->query->error));
    int found;
    while ((found = db_step(row, selection->query->error)) > 0)
        profile_add_loss(profile, selection_keep(selection, row, 1),
                         selection_keep(selection, row, 2), sqlite3_column_int64(row, 0));
    return found;
}

/* A loss is dated only roughly, so a short window can lie between the rows of one. */
static int count_lost_around(struct profile *profile)
{
    struct selection *selection = &profile->selection;
    int64_t lost = 0;
    TRY(db_get_integer(selection->query->db,
                       "SELECT sum(count) FROM loss WHERE recording_id = ?1 AND unit = 'samples'"
                       " AND time_ns >= coalesce((SELECT max(time_ns) FROM sample WHERE channel_id "
                       "= ?2 AND time_ns < ?3), 0)"
                       " AND time_ns <= coalesce((SELECT min(time_ns) FROM sample WHERE channel_id "
                       "= ?2 AND time_ns >= ?3), time_ns)"
                       " AND NOT EXISTS (SELECT 1 FROM sample WHERE channel_id = ?2 AND time_ns >= "
                       "?3 AND time_ns < ?4)",
                       DB_VALUES(db_integer(selection->recording.message.id),
                                 db_integer(selection->channel_id), db_integer(selection->since_ns),
                                 db_integer(selection->until_ns)),
                       &lost, selection->query->error));
    profile->summary.lost_around = lost;
    return 0;
}

/* Where frames may be left out, only the whole stack tells which is its leaf. */
static int check_only_leaves(struct profile *profile)
{
    const struct selection *selection = &profile->selection;
    if (marks_apply(selection) || waiters_apply(selection, true))
        profile->detail &= ~PROFILE_ONLY_LEAVES;
    if (!(profile->detail & PROFILE_ONLY_LEAVES) || !(profile->detail & PROFILE_STACKS) ||
        frames_keep_leaves(selection))
        return 0;
    int64_t has_sources = profile->summary.resolution_ns; /* sums may */
    if (!has_sources)
        TRY(db_get_integer(
            selection->query->db,
            "SELECT EXISTS (SELECT 1 FROM segment s CROSS JOIN module m"
            " ON m.recording_id = ?1 AND m.segment_id = s.first_id"
            " WHERE s.recording_id = ?1 AND s.last_ns >= ?2 AND m.kind = 'source')",
            DB_VALUES(db_integer(selection->recording.message.id), db_integer(selection->since_ns)),
            &has_sources, selection->query->error));
    if (has_sources)
        profile->detail &= ~PROFILE_ONLY_LEAVES;
    return 0;
}

int filling_fill_profile(struct profile *profile, const struct query *query,
                         const Pmcd__Filter *filter)
{
    struct selection *selection = &profile->selection;
    TRY(selection_open(selection, query, filter));
    CLEANUP(sum_plan_free) sum_plan plan = {0};
    TRY(sum_plan_make(profile, !filter || !filter->no_sums, &plan));
    TRY(check_only_leaves(profile));
    TRY(plan.len ? read_plan(profile, &plan) : parts_read(profile, filter, read_samples));
    TRY(list_bursts(profile));
    if (!profile->entries.len)
        TRY(selection_find_hint(selection, &profile->summary.hint));
    TRY(count_lost(profile));
    if (!profile->entries.len)
        TRY(count_lost_around(profile));
    return selection_measure_gaps(selection, &profile->summary.gap_ns);
}
