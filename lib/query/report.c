#include "query/report.h"

#include "query/ranking.h"
#include "query/rows.h"

static int send_ranks(const struct profile *profile, Pmcd__Report__By by, const struct rank *ranks,
                      size_t count)
{
    bool has_tid = by == PMCD__REPORT__BY__THREAD,
         has_pid = has_tid || by == PMCD__REPORT__BY__PROCESS;
    bool has_host = has_pid && !profile->summary.recording->id;
    bool has_code = profile->detail & PROFILE_STACKS;
    AUTO_FREE char *columns =
        mem_printf("name module self total samples%s%s%s%s%s",
                   by == PMCD__REPORT__BY__LINE ? " function file line" : "", has_pid ? " pid" : "",
                   has_tid ? " tid" : "", has_host ? " host" : "", has_code ? " language" : "");
    AUTO_ROWS table;
    TRY(rows_begin(&table, profile->selection.query, columns));
    for (size_t i = 0; i < count; i++) {
        const struct rank *rank = &ranks[i];
        rows_add_text(&table, rank->name ?: "[unknown]");
        rows_add_text(&table, rank->module);
        rows_add_integer(&table, (int64_t)rank->self);
        rows_add_integer(&table, (int64_t)rank->total);
        rows_add_integer(&table, (int64_t)rank->samples);
        if (by == PMCD__REPORT__BY__LINE) {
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
        TRY(rows_end_row(&table));
    }
    return rows_end(&table);
}

int report_serve(const struct query *query, const Pmcd__Report *request)
{
    int detail = ranking_detail(request->by, query->error);
    TRY(detail);
    AUTO_PROFILE profile = {0};
    TRY(profile_load(&profile, query, request->filter, detail));
    AUTO_RANKS ranks = {0};
    ranking_make(&profile, request->by, &ranks);
    profile.summary.rows = ranks.len;
    TRY(profile_send_summary(&profile));
    return send_ranks(&profile, request->by, ranks.at,
                      request->limit ? MIN(request->limit, ranks.len) : ranks.len);
}
