#include "query/sum_plan.h"

enum {
    FEW_SAMPLES = 500000, /* so many are quick to read, and have no stack folded */
    MANY_ROWS = 1000000,
    FEWEST_STEPS = 23,
};

struct planning {
    const struct profile *profile;
    sum_plan *plan;
    int64_t finer_since_ns[SUM_LEVELS]; /* from then on, something finer than that level is there */
    sqlite3_stmt *steps[SUM_LEVELS];
    int64_t least_step_ns; /* that the profile must have, if it has steps */
};

static void planning_release(struct planning *planning)
{
    for (int level = 0; level < SUM_LEVELS; level++)
        sqlite3_finalize(planning->steps[level]);
}

/* NULL if sums have all that the profile needs. */
static const char *find_lack(const struct profile *profile)
{
    const struct selection *selection = &profile->selection;
    unsigned detail = profile->detail & PROFILE_ANY_SPAN ? 0 : profile->detail;
    if (selection->freed_channel_id)
        return "bytes in use";
    if (profile->step_ns == 1)
        return "the time of each sample";
    if (selection->pids.len || selection->tids.len || selection->under.len ||
        ((detail & PROFILE_TASKS) && !(detail & PROFILE_ONLY_SOME)))
        return "processes and threads";
    if (selection->cpus.len || (detail & PROFILE_CPUS))
        return "CPUs";
    return detail & (PROFILE_LINES | PROFILE_ADDRESSES) ? "lines and addresses" : NULL;
}

static int begin(struct planning *planning)
{
    const struct selection *selection = &planning->profile->selection;
    const struct query *query = selection->query;
    const Pmcd__Recording *recording = &selection->recording.message;
    for (int level = 0; level < SUM_LEVELS; level++) {
        TRY(db_get_integer(query->db,
                           "SELECT min(?3, coalesce(min(since_ns), ?3)) FROM sum_level"
                           " WHERE recording_id = ?1 AND level < ?2",
                           DB_VALUES(db_integer(recording->id), db_integer(level),
                                     db_integer(recording->expired_ns)),
                           &planning->finer_since_ns[level], query->error));
        TRY(db_prepare(query->db,
                       "SELECT " SUM_STEP_COLUMNS " FROM sum_step WHERE level = ?1"
                       " AND recording_id = ?2 AND until_ns > ?3 AND until_ns > since_ns"
                       " ORDER BY until_ns",
                       DB_NO_VALUES, &planning->steps[level], query->error));
    }
    return 0;
}

/* Returns 1 if that time can be read from below the level, or 0, or a failure. */
static int has_finer(const struct planning *planning, int level, int64_t since_ns, int64_t until_ns)
{
    const struct selection *selection = &planning->profile->selection;
    int64_t is_there = since_ns >= planning->finer_since_ns[level];
    if (!is_there && level)
        TRY(db_get_integer(
            selection->query->db,
            "SELECT 1 FROM (SELECT * FROM burst WHERE recording_id = ?1 AND start_ns <= ?2"
            " ORDER BY start_ns DESC LIMIT 1) b WHERE end_ns >= ?3 AND EXISTS (SELECT 1 FROM"
            " sum_step WHERE level = 0 AND recording_id = ?1 AND until_ns > b.start_ns"
            " AND until_ns <= b.end_ns)",
            DB_VALUES(db_integer(selection->recording.message.id), db_integer(since_ns),
                      db_integer(until_ns)),
            &is_there, selection->query->error));
    return is_there != 0;
}

static void add_samples(sum_plan *plan, int64_t since_ns, int64_t until_ns)
{
    if (plan->len && !vec_last(plan)->id)
        vec_last(plan)->until_ns = until_ns;
    else
        vec_add(plan, {0, since_ns, until_ns});
}

static int cover(struct planning *planning, int level, int64_t since_ns, int64_t until_ns)
{
    if (since_ns >= until_ns)
        return 0;
    if (level < 0) {
        add_samples(planning->plan, since_ns, until_ns);
        return 0;
    }
    const struct selection *selection = &planning->profile->selection;
    int64_t step_ns = planning->profile->step_ns;
    sqlite3_stmt *row = planning->steps[level];
    db_bind(row, DB_VALUES(db_integer(level), db_integer(selection->recording.message.id),
                           db_integer(since_ns)));
    int found;
    while ((found = db_step(row, selection->query->error)) > 0) {
        struct sum_step step = sum_step_of_row(row);
        step.level = level;
        if (step.since_ns >= until_ns)
            break;
        int64_t from = MAX(since_ns, step.since_ns), to = MIN(until_ns, step.until_ns);
        TRY(cover(planning, level - 1, since_ns, from));
        bool straddles = step_ns && step.since_ns / step_ns != (step.until_ns - 1) / step_ns;
        int goes_finer = from != step.since_ns || to != step.until_ns || straddles
                             ? has_finer(planning, level, from, to)
                             : 0;
        TRY(goes_finer);
        if (goes_finer)
            TRY(cover(planning, level - 1, from, to));
        else
            vec_add(planning->plan, step);
        if (!goes_finer && straddles)
            planning->least_step_ns = MAX(planning->least_step_ns, sum_step_length(&step));
        since_ns = to;
    }
    TRY(found);
    return cover(planning, level - 1, since_ns, until_ns);
}

/* With the profile's step, made longer if only coarser sums are left. */
static int plan_window(struct planning *planning, struct profile *profile)
{
    const struct selection *selection = &profile->selection;
    for (int attempt = 0; attempt < 2; attempt++) {
        planning->plan->len = planning->least_step_ns = 0;
        TRY(cover(planning, SUM_LEVELS - 1, selection->since_ns, selection->until_ns));
        if (!planning->least_step_ns || profile->step_ns > INT64_MAX / 2)
            break;
        profile->step_ns = roundup(profile->step_ns, planning->least_step_ns);
    }
    return 0;
}

/* Of the selected time, as far as it has been summed, and whatever the filter. */
static int count_samples(struct planning *planning, struct profile *profile, double *samples)
{
    int64_t step_ns = profile->step_ns;
    profile->step_ns = 0;
    int result = plan_window(planning, profile);
    profile->step_ns = step_ns;
    vec_each(step, planning->plan)
        *samples += (double)step->samples;
    return result;
}

/* In rows and samples. */
static double cost_of(const struct profile *profile, const sum_plan *plan, double samples)
{
    double rows = 0;
    vec_each(step, plan) {
        samples -= (double)step->samples;
        rows += profile->detail & PROFILE_STACKS ? (double)step->rows : 0;
    }
    return rows + MAX(samples, 0);
}

static int plan_cheaply(struct planning *planning, struct profile *profile, double samples,
                        bool may_choose_step)
{
    int64_t since_ns, until_ns;
    selection_span(&profile->selection, &since_ns, &until_ns);
    TRY(plan_window(planning, profile));
    for (int level = 0; level < SUM_LEVELS && may_choose_step; level++) {
        if (cost_of(profile, planning->plan, samples) <= MANY_ROWS ||
            until_ns / sum_length(level) - since_ns / sum_length(level) < FEWEST_STEPS)
            break;
        if (profile->step_ns % sum_length(level) == 0)
            continue;
        profile->step_ns = roundup(profile->step_ns, sum_length(level));
        TRY(plan_window(planning, profile));
    }
    return 0;
}

static void widen(struct profile *profile, sum_plan *plan)
{
    struct selection *selection = &profile->selection;
    vec_each(step, plan) {
        selection->since_ns = MIN(selection->since_ns, step->since_ns);
        selection->until_ns = MAX(selection->until_ns, step->until_ns);
        if (step->id)
            profile->summary.resolution_ns =
                MAX(profile->summary.resolution_ns, sum_step_length(step));
    }
    if (!profile->summary.resolution_ns)
        plan->len = 0;
}

int sum_plan_make(struct profile *profile, bool may_use_sums, sum_plan *plan)
{
    struct selection *selection = &profile->selection;
    const Pmcd__Recording *recording = &selection->recording.message;
    const char *lack = find_lack(profile);
    bool needs_sums = recording->history_ns &&
                      MAX(recording->history_ns, selection->since_ns) < recording->expired_ns,
         may_choose_step = profile->usual_steps && profile->step_ns <= 0;
    if (needs_sums && lack && may_use_sums)
        profile->summary.needs_samples = (char *)lack;
    selection->reads_sums = may_use_sums && !lack && recording->history_ns &&
                            (needs_sums || !(profile->detail & PROFILE_ANY_SPAN));
    if (may_choose_step || !selection->reads_sums)
        TRY(profile_choose_step(profile));
    if (!selection->reads_sums)
        return 0;

    CLEANUP(planning_release) struct planning planning = {profile, plan};
    double samples = 0;
    TRY(begin(&planning));
    TRY(count_samples(&planning, profile, &samples));
    if (!needs_sums && samples <= FEW_SAMPLES)
        plan->len = 0;
    else if (profile->step_ns)
        TRY(plan_cheaply(&planning, profile, samples, may_choose_step));
    widen(profile, plan);
    return profile_choose_step(profile);
}
