#include "query/report.h"

#include "query/ranking.h"
#include "query/rows.h"
#include "query/system_calls.h"
#include "query/waiters.h"

enum { USUAL_STEPS = 30 };

struct report {
    struct profile profile;
    struct grouping grouping;
    rank_list ranks;
    uint32_t *waits_in; /* a text for each rank's number; NULL unless it is by waiter */
};

static void report_release(struct report *report)
{
    profile_release(&report->profile);
    vec_free(&report->ranks);
    free(report->waits_in);
}

/* Among several, a key has a column of its name, unless there is one anyway. */
static bool has_own_column(const struct grouping *grouping, size_t index)
{
    Pmcd__Report__By key = grouping->keys[index];
    return grouping->count > 1 && key != PMCD__REPORT__BY__MODULE &&
           key != PMCD__REPORT__BY__LINE && key != PMCD__REPORT__BY__TIME;
}

static int send_ranks(const struct report *report, size_t count)
{
    const struct profile *profile = &report->profile;
    const struct grouping *grouping = &report->grouping;
    bool has_line = grouping_has(grouping, PMCD__REPORT__BY__LINE),
         has_pid = grouping_has_pid(grouping),
         has_tid = grouping_has(grouping, PMCD__REPORT__BY__THREAD),
         has_time = grouping_has(grouping, PMCD__REPORT__BY__TIME),
         has_code = grouping_has_code(grouping);
    bool has_host = has_pid && !profile->summary.recording->id &&
                    !grouping_has(grouping, PMCD__REPORT__BY__HOST);
    AUTO_BUFFER columns = {0};
    buffer_printf(&columns, "name module self total samples%s%s%s%s%s%s%s",
                  has_line ? " function file line" : "", has_pid ? " pid" : "",
                  has_tid ? " tid" : "", has_host ? " host" : "", has_code ? " language" : "",
                  has_time ? " time_ns" : "", report->waits_in ? " waits_in" : "");
    for (size_t i = 0; i < grouping->count; i++)
        if (has_own_column(grouping, i))
            buffer_printf(&columns, " %s", grouping_key_name(grouping->keys[i]).text);

    AUTO_ROWS table;
    TRY(rows_begin(&table, profile->selection.query, columns.at));
    for (const struct rank *rank = report->ranks.at; count--; rank++) {
        rows_add_text(&table, rank->name ?: "[unknown]");
        rows_add_text(&table, rank->module);
        rows_add_integer(&table, (int64_t)rank->self);
        rows_add_integer(&table, (int64_t)rank->total);
        rows_add_integer(&table, (int64_t)rank->samples);
        if (has_line) {
            const struct location *location = rank->location;
            rows_add_text(&table, profile_text(profile, location->function));
            rows_add_text(&table, profile_text_or_null(profile, location->source));
            rows_add_optional(&table, location->source, location->line);
        }
        if (has_pid)
            rows_add_integer(&table, rank->pid);
        if (has_tid)
            rows_add_integer(&table, rank->tid);
        if (has_host)
            rows_add_text(&table, rank->host);
        if (has_code)
            rows_add_text(&table, rank_language(rank));
        if (has_time)
            rows_add_integer(&table, rank->time_ns);
        if (report->waits_in)
            rows_add_text(&table, profile_text_or_null(profile, report->waits_in[rank->number]));
        for (size_t i = 0; i < grouping->count; i++)
            if (has_own_column(grouping, i))
                rows_add_text(&table, rank->keys[i] ?: "[unknown]");
        TRY(rows_end_row(&table));
    }
    return rows_end(&table);
}

/* Returns the next step's first rank. Those of a step are its functions, the heaviest first. */
static size_t add_step(const struct report *report, struct rows_writer *table, int64_t time_ns,
                       size_t at)
{
    const rank_list *ranks = &report->ranks;
    struct rank leader =
        at < ranks->len && ranks->at[at].time_ns == time_ns ? ranks->at[at] : (struct rank){0};
    uint64_t weight = 0, samples = 0;
    for (; at < ranks->len && ranks->at[at].time_ns == time_ns; at++) {
        weight += ranks->at[at].self;
        samples += ranks->at[at].samples;
    }
    rows_add_text(table, units_time(time_ns).text);
    rows_add_text(table, leader.module);
    rows_add_integer(table, (int64_t)weight);
    rows_add_integer(table, (int64_t)weight);
    rows_add_integer(table, (int64_t)samples);
    rows_add_text(table, rank_language(&leader));
    rows_add_integer(table, time_ns);
    rows_add_text(table, leader.keys[1]);
    rows_add_integer(table, (int64_t)leader.self);
    return at;
}

typedef VEC(int64_t) time_list;

/* Every step of the span, and any others that have samples because the clock was set. */
static time_list list_steps(const struct report *report)
{
    const Pmcd__Summary *summary = &report->profile.summary;
    time_list steps = {0};
    int64_t step = summary->step_ns, next = summary->since_ns - summary->since_ns % step;
    for (size_t at = 0; at <= report->ranks.len; at++) {
        int64_t time_ns = at < report->ranks.len ? report->ranks.at[at].time_ns : INT64_MAX;
        while (next < summary->until_ns && next <= time_ns) {
            vec_add(&steps, next);
            next = step < summary->until_ns - next ? next + step : summary->until_ns;
        }
        if (at < report->ranks.len && (!steps.len || *vec_last(&steps) != time_ns))
            vec_add(&steps, time_ns);
    }
    return steps;
}

static int send_steps(struct report *report, uint32_t limit)
{
    time_list steps = list_steps(report);
    AUTO_FREE int64_t *times = steps.at;
    report->profile.summary.rows = steps.len;
    TRY(profile_send_summary(&report->profile));
    AUTO_ROWS table;
    TRY(rows_begin(&table, report->profile.selection.query,
                   "name module self total samples language time_ns leader leader_self"));
    for (size_t i = 0, at = 0; i < MIN(steps.len, limit ?: SIZE_MAX); i++) {
        at = add_step(report, &table, times[i], at);
        TRY(rows_end_row(&table));
    }
    return rows_end(&table);
}

/* Only those that waited themselves get a row, with what they mostly waited in. */
static int rank_waiters(struct report *report)
{
    struct profile *profile = &report->profile;
    AUTO_FREE struct wait_cause *causes = waiters_blame(profile, WAITER_CALLER);
    AUTO_FREE uint32_t *numbers = mem_zeroed(profile->entries.len, sizeof(*numbers));
    TRY(ranking_make(profile, &report->grouping, &report->ranks, numbers));
    report->waits_in = mem_zeroed(report->ranks.len, sizeof(*report->waits_in));
    AUTO_MAP weights = {0};
    for (size_t i = 0; i < profile->entries.len; i++) {
        uint32_t *heaviest = &report->waits_in[numbers[i]];
        uint64_t weight =
            map_get(&weights, numbers[i], causes[i].function) + profile->entries.at[i].weight;
        map_put(&weights, numbers[i], causes[i].function, MAX(weight, 1));
        if (weight > map_get(&weights, numbers[i], *heaviest))
            *heaviest = causes[i].function;
    }
    size_t kept = 0;
    vec_each(rank, &report->ranks)
        if (rank->self)
            report->ranks.at[kept++] = *rank;
    report->ranks.len = kept;
    return 0;
}

int report_serve(const struct query *query, const Pmcd__Report *request)
{
    CLEANUP(report_release) struct report report = {0};
    struct profile *profile = &report.profile;
    struct grouping *grouping = &report.grouping;
    TRY(GROUPING_OF(request, grouping, query->error));
    bool is_of_steps = grouping_is(grouping, PMCD__REPORT__BY__TIME);
    if (grouping_is(grouping, PMCD__REPORT__BY__SYSCALL))
        return system_calls_serve(query, request);
    grouping->only_self = is_of_steps;
    if (is_of_steps)
        grouping->keys[grouping->count++] = PMCD__REPORT__BY__FUNCTION;
    if (grouping_has(grouping, PMCD__REPORT__BY__TIME))
        *profile = (struct profile){.step_ns = request->step_ns, .usual_steps = USUAL_STEPS};
    TRY(profile_load(profile, query, request->filter,
                     ranking_detail(grouping) | (is_of_steps ? PROFILE_ONLY_LEAVES : 0)));
    profile->summary.step_ns = profile->step_ns;

    if (grouping_has_code(grouping) && waiters_apply(&profile->selection, request->by_waiter))
        TRY(rank_waiters(&report));
    else
        TRY(ranking_make(profile, grouping, &report.ranks, NULL));
    if (is_of_steps)
        return send_steps(&report, request->limit);
    profile->summary.rows = report.ranks.len;
    TRY(profile_send_summary(profile));
    return send_ranks(&report, MIN(report.ranks.len, request->limit ?: SIZE_MAX));
}
