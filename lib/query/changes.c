#include "query/changes.h"

#include <math.h>

#include "format/migration.h"
#include "format/sums.h"
#include "query/ranking.h"
#include "query/rows.h"
#include "query/shifts.h"
#include "query/waiters.h"

enum { USUAL_STEPS = 1000, USUAL_LIMIT = 10, MOST_LIMIT = 100, MOST_STEPS_COMPARED = 60 };

struct change {
    struct shift shift;
    uint32_t service; /* this and the next are texts of the profile */
    uint32_t function, module, program, old_build, new_build;
    uint8_t language;
    double function_before, function_after;
    int64_t base_since_ns, base_until_ns, since_ns, until_ns; /* what is compared */
};

struct changes {
    struct profile profile;
    Pmcd__Filter filter;
    int64_t step_ns;
    VEC(int64_t) starts; /* of the steps that were measured throughout */
    VEC(struct change) list;
};

static void changes_release(struct changes *changes)
{
    profile_release(&changes->profile);
    vec_free(&changes->starts);
    vec_free(&changes->list);
}

/* For time that is CPUs, or threads; for anything else, so many a second. */
static double rate_of(const struct profile *profile, double weight, int64_t ns)
{
    return weight / (double)MAX(ns, 1) *
           (text_equal(profile->summary.unit, "nanoseconds") ? 1 : SECOND);
}

static int list_steps(struct changes *changes)
{
    const struct profile *profile = &changes->profile;
    const Pmcd__Summary *summary = &profile->summary;
    int64_t step_ns = changes->step_ns = MAX(profile->step_ns, SECOND),
            until_ns = MIN(summary->until_ns, profile->selection.recording.updated_ns);
    for (int64_t step = howmany(MAX(summary->since_ns, 0), (uint64_t)step_ns);
         step < until_ns / step_ns; step++) {
        int64_t start_ns = step * step_ns, gap_ns = 0;
        if (summary->gap_ns)
            TRY(selection_measure_gaps_between(&profile->selection, start_ns, start_ns + step_ns,
                                               &gap_ns));
        if (gap_ns < step_ns / 50)
            vec_add(&changes->starts, start_ns);
    }
    return 0;
}

static uint32_t service_of(const struct profile *profile, const struct entry *entry)
{
    return profile->selection.tasks.at[entry->task].identity.of[IDENTITY_SERVICE];
}

static int compare_services(const void *a, const void *b, void *profile)
{
    return COMPARE(service_of(profile, a), service_of(profile, b));
}

static void search_service(struct changes *changes, const struct entry *first,
                           const struct entry *end)
{
    const struct profile *profile = &changes->profile;
    const Pmcd__Summary *summary = &profile->summary;
    AUTO_FREE double *rates = mem_zeroed(changes->starts.len, sizeof(*rates));
    double weight = 0, samples = 0;
    for (const struct entry *entry = first; entry < end; entry++) {
        size_t begun = vec_count_while(&changes->starts, start, *start <= entry->time_ns);
        if (begun && entry->time_ns - changes->starts.at[begun - 1] < changes->step_ns)
            rates[begun - 1] += rate_of(profile, (double)entry->weight, changes->step_ns);
        weight += (double)entry->weight;
        samples += (double)entry->samples;
    }
    /* The samples of bursts are lighter than the others. */
    double sample = fmax(weight / fmax(samples, 1), (double)profile->selection.period),
           whole = text_equal(summary->unit, "nanoseconds")
                       ? 1
                       : rate_of(profile, (double)summary->total,
                                 summary->until_ns - summary->since_ns);
    shift_list found = {0};
    shifts_find(&(struct series){rates, changes->starts.len,
                                 rate_of(profile, sample, changes->step_ns), whole / 10},
                &found);
    vec_each(shift, &found)
        vec_add(&changes->list, {*shift, service_of(profile, first)});
    vec_free(&found);
}

static void search_services(struct changes *changes)
{
    struct profile *profile = &changes->profile;
    struct entry *entries = profile->entries.at;
    if (entries)
        qsort_r(entries, profile->entries.len, sizeof(*entries), compare_services, profile);
    for (size_t first = 0, end = 0; first < profile->entries.len; first = end) {
        uint32_t service = service_of(profile, &entries[first]);
        while (end < profile->entries.len && service_of(profile, &entries[end]) == service)
            end++;
        /* Idle time only mirrors the rest. */
        const struct selected_task *task = &profile->selection.tasks.at[entries[first].task];
        bool is_idle = !task->identity.of[IDENTITY_EXE] &&
                       text_starts(profile_text(profile, service), "swapper");
        if (service && !is_idle)
            search_service(changes, entries + first, entries + end);
    }
}

static double size_of(const struct change *change)
{
    const struct shift *shift = &change->shift;
    return fabs(shift->after - shift->before) * sqrt((double)(shift->end - shift->first));
}

static int compare_sizes(const void *a, const void *b)
{
    return COMPARE(size_of(b), size_of(a));
}

static int compare_starts(const void *a, const void *b)
{
    const struct change *first = a, *second = b;
    return COMPARE(first->shift.first, second->shift.first) ?: compare_sizes(a, b);
}

static void choose_windows(const struct changes *changes, struct change *change)
{
    const struct shift *shift = &change->shift;
    const int64_t *starts = changes->starts.at;
    size_t base = MAX(shift->base + MOST_STEPS_COMPARED, shift->first) - MOST_STEPS_COMPARED,
           base_end = shift->first, end = MIN(shift->end, shift->first + MOST_STEPS_COMPARED);
    if (base == base_end) { /* a spike at the very start has only what came after it */
        base = MIN(end, changes->starts.len - 1);
        base_end = MIN(base + MOST_STEPS_COMPARED / 2, changes->starts.len);
    }
    change->base_since_ns = starts[base];
    change->base_until_ns = starts[base_end - 1] + changes->step_ns;
    change->since_ns = starts[shift->first];
    change->until_ns = starts[end - 1] + changes->step_ns;
}

struct function_rates {
    uint32_t function, module;
    uint8_t language;
    double of[2]; /* before and after */
};

struct blaming {
    struct map numbers;
    VEC(struct function_rates) functions;
};

static void blaming_release(struct blaming *blaming)
{
    map_free(&blaming->numbers);
    vec_free(&blaming->functions);
}

static int add_side(struct changes *changes, const struct change *change, bool is_after,
                    struct blaming *blaming)
{
    struct selection *selection = &changes->profile.selection;
    Pmcd__Filter filter = changes->filter;
    AUTO_FREE char *id = mem_printf("%lld", (long long)selection->recording.message.id);
    filter.recording = id;
    AUTO_FREE Pmcd__Report__By *exact = mem_zeroed(filter.n_exact + 1, sizeof(*exact));
    for (size_t i = 0; i < filter.n_exact; i++)
        exact[i] = filter.exact[i];
    exact[filter.n_exact++] = PMCD__REPORT__BY__SERVICE;
    filter.exact = exact;
    filter.service = wire_bytes(selection_text(selection, change->service));
    filter.since_ns = is_after ? change->since_ns : change->base_since_ns;
    filter.until_ns = is_after ? change->until_ns : change->base_until_ns;
    filter.since_is_offset = filter.until_is_offset = false;
    filter.frames = filter.frames ?: PMCD__FILTER__FRAMES__FRAMES_AUTO;
    filter.focus.len = 0; /* one side may well lack it */
    AUTO_PROFILE side = {0};
    TRY(profile_load(&side, selection->query, &filter, PROFILE_STACKS));
    if (waiters_apply(&side.selection, true))
        free(waiters_blame(&side, WAITER_CALLER));
    AUTO_RANKS ranks = {0};
    TRY(ranking_make(&side, &(struct grouping){{PMCD__REPORT__BY__FUNCTION}, 1}, &ranks, NULL));
    int64_t measured_ns = side.summary.until_ns - side.summary.since_ns - side.summary.gap_ns;
    vec_each(rank, &ranks) {
        if (!rank->self)
            break;
        uint32_t function = intern_text(&selection->texts, rank->name ?: "[unknown]"),
                 module = intern_text(&selection->texts, rank->module ?: "");
        size_t number = map_get(&blaming->numbers, function, module);
        if (!number) {
            vec_add(&blaming->functions, {function, module, rank->location->language});
            map_put(&blaming->numbers, function, module, number = blaming->functions.len);
        }
        blaming->functions.at[number - 1].of[is_after] +=
            rate_of(&side, (double)rank->self, measured_ns);
    }
    return 0;
}

static int blame_function(struct changes *changes, struct change *change)
{
    CLEANUP(blaming_release) struct blaming blaming = {0};
    TRY(add_side(changes, change, false, &blaming));
    TRY(add_side(changes, change, true, &blaming));
    double most = 0, sign = change->shift.after > change->shift.before ? 1 : -1;
    vec_each(each, &blaming.functions) {
        double growth = sign * (each->of[1] - each->of[0]);
        if (growth <= most || text_equal(profile_text(&changes->profile, each->module), SUM_FOLDED))
            continue;
        most = growth;
        change->function = each->function;
        change->module = each->module;
        change->language = each->language;
        change->function_before = each->of[0];
        change->function_after = each->of[1];
    }
    return 0;
}

/* A build that was first started at about that time, and had another before it. */
static int find_build(struct changes *changes, struct change *change, uint32_t exe)
{
    struct selection *selection = &changes->profile.selection;
    int64_t margin_ns = MAX(2 * changes->step_ns, 10 * SECOND);
    AUTO_STATEMENT *row = NULL;
    TRY(format_prepare(
        selection->query->db,
        "SELECT * FROM (SELECT lag(build) OVER (ORDER BY min(first_ns)) AS old, build,"
        " min(first_ns) AS first_ns FROM ("
        "SELECT build, first_ns FROM past_build WHERE recording_id = ?1 AND exe = ?2 UNION ALL"
        " SELECT " SUM_BUILD ", coalesce(p.started_ns, 0) FROM" SUM_PROGRAMS
        " WHERE p.recording_id = ?1 AND p.exe = ?2) GROUP BY build)"
        " WHERE old NOT NULL AND first_ns BETWEEN ?3 - ?4 AND ?3 + ?4 ORDER BY abs(first_ns - ?3)",
        DB_VALUES(db_integer(selection->recording.message.id),
                  db_text(selection_text(selection, exe)), db_integer(change->since_ns),
                  db_integer(margin_ns)),
        &row, selection->query->error));
    int found = db_step(row, selection->query->error);
    if (found > 0) {
        change->program = exe;
        change->old_build = selection_keep(selection, row, 0);
        change->new_build = selection_keep(selection, row, 1);
    }
    return found;
}

static int blame_build(struct changes *changes, struct change *change)
{
    enum { MOST_PROGRAMS = 8 };
    AUTO_MAP tried = {0};
    vec_each(task, &changes->profile.selection.tasks) {
        uint32_t exe = task->identity.of[IDENTITY_EXE];
        if (task->identity.of[IDENTITY_SERVICE] != change->service || !exe ||
            map_get(&tried, exe, 0) || tried.count == MOST_PROGRAMS || change->program)
            continue;
        map_put(&tried, exe, 0, 1);
        TRY(find_build(changes, change, exe));
    }
    return 0;
}

static int send_changes(const struct changes *changes)
{
    const struct profile *profile = &changes->profile;
    AUTO_ROWS rows;
    TRY(rows_begin(&rows, profile->selection.query,
                   "kind time_ns end_ns service before after name module language name_before "
                   "name_after program old_build new_build base_since_ns base_until_ns since_ns "
                   "until_ns"));
    vec_each(change, &changes->list) {
        rows_add_text(&rows, change->shift.is_spike ? "spike" : "shift");
        rows_add_integer(&rows, change->since_ns);
        rows_add_integer(&rows, changes->starts.at[change->shift.end - 1] + changes->step_ns);
        rows_add_text(&rows, profile_text(profile, change->service));
        rows_add_real(&rows, change->shift.before);
        rows_add_real(&rows, change->shift.after);
        rows_add_text(&rows, profile_text_or_null(profile, change->function));
        rows_add_text(&rows, profile_text_or_null(profile, change->module));
        rows_add_text(&rows, language_name(change->language));
        rows_add_real(&rows, change->function_before);
        rows_add_real(&rows, change->function_after);
        rows_add_text(&rows, profile_text_or_null(profile, change->program));
        rows_add_text(&rows, profile_text_or_null(profile, change->old_build));
        rows_add_text(&rows, profile_text_or_null(profile, change->new_build));
        rows_add_integer(&rows, change->base_since_ns);
        rows_add_integer(&rows, change->base_until_ns);
        rows_add_integer(&rows, change->since_ns);
        rows_add_integer(&rows, change->until_ns);
        TRY(rows_end_row(&rows));
    }
    return rows_end(&rows);
}

int changes_serve(const struct query *query, const Pmcd__Changes *request)
{
    if (!query->db)
        return fail(query->error, ENOTSUP, "changes are found on one host" CURE "ask it there");
    CLEANUP(changes_release)
    struct changes changes = {{.usual_steps = USUAL_STEPS}, PMCD__FILTER__INIT};
    changes.filter = *(request->filter ?: &changes.filter);
    struct profile *profile = &changes.profile;
    TRY(profile_load(profile, query, &changes.filter, PROFILE_TASKS | PROFILE_ONLY_IDENTITIES));
    TRY(list_steps(&changes));
    search_services(&changes);
    profile->summary.step_ns = changes.step_ns;
    profile->summary.rows = changes.list.len;
    vec_sort(&changes.list, compare_sizes);
    changes.list.len = MIN(changes.list.len, MIN(request->limit ?: USUAL_LIMIT, MOST_LIMIT));
    vec_sort(&changes.list, compare_starts);
    vec_each(change, &changes.list) {
        choose_windows(&changes, change);
        TRY(blame_function(&changes, change));
        TRY(blame_build(&changes, change));
    }
    TRY(profile_send_summary(profile));
    return send_changes(&changes);
}
