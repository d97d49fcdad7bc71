#include "query/query.h"

#include "base/units.h"
#include "export/export.h"
#include "query/code.h"
#include "query/counts.h"
#include "query/diff.h"
#include "query/guard.h"
#include "query/ps.h"
#include "query/recordings.h"
#include "query/report.h"
#include "query/sql.h"
#include "query/timeline.h"
#include "query/tree.h"

enum { STEPS_PER_CHECK = 100000 };

bool query_serves(const Pmcd__Request *request)
{
    switch (request->kind_case) {
    case PMCD__REQUEST__KIND_LIST:
    case PMCD__REQUEST__KIND_REPORT:
    case PMCD__REQUEST__KIND_QUERY:
    case PMCD__REQUEST__KIND_PS:
    case PMCD__REQUEST__KIND_DUMP:
    case PMCD__REQUEST__KIND_COUNTS:
    case PMCD__REQUEST__KIND_TREE:
    case PMCD__REQUEST__KIND_DIFF:
    case PMCD__REQUEST__KIND_CODE:
    case PMCD__REQUEST__KIND_TIMELINE:
    case PMCD__REQUEST__KIND_LOSSES:
        return true;
    default:
        return false;
    }
}

int query_send(const struct query *query, const Pmcd__Reply *reply)
{
    int result = reply_send(query->sink, reply);
    return result < 0
               ? fail(query->error, -result, "cannot write the result: %s", strerror(-result))
               : 0;
}

int query_check_view(const struct query *query, uint64_t bytes)
{
    /* A tree has as many nodes as its profile, and each is twice the size. */
    uint64_t limit = query->caller->memory_bytes;
    if (!limit || bytes / 2 <= limit)
        return 0;
    return query_refuse_memory(query, "the result needs more than twice");
}

const struct query_terms *query_terms(const struct query *query)
{
    static const struct query_terms usual = {"--since", "--until", "query_memory", true};
    return query->caller->terms ?: &usual;
}

int query_refuse_memory(const struct query *query, const char *needs)
{
    const struct query_terms *terms = query_terms(query);
    return fail(query->error, EBUSY, "%s %s (%s)" CURE "narrow it with %s and %s%s", needs,
                units_bytes(query->caller->memory_bytes).text, terms->memory_limit, terms->since,
                terms->until, terms->can_read_file ? ", or read the file with --db" : "");
}

static int check_cancelled(void *argument)
{
    const struct query_caller *caller = argument;
    return caller->is_cancelled && caller->is_cancelled(caller->context);
}

void query_watch(sqlite3 *db, const struct query_caller *caller)
{
    sqlite3_progress_handler(db, STEPS_PER_CHECK, check_cancelled, (void *)caller);
}

static int dispatch(const struct query *query, const Pmcd__Request *request)
{
    switch (request->kind_case) {
    case PMCD__REQUEST__KIND_LIST:
        return recordings_list(query);
    case PMCD__REQUEST__KIND_REPORT:
        return report_serve(query, request->report);
    case PMCD__REQUEST__KIND_QUERY:
        return sql_serve(query, request->query->sql);
    case PMCD__REQUEST__KIND_COUNTS:
        return counts_serve(query, request->counts);
    case PMCD__REQUEST__KIND_PS:
        return ps_serve(query, request->ps);
    case PMCD__REQUEST__KIND_TREE:
        return tree_serve(query, request->tree);
    case PMCD__REQUEST__KIND_DIFF:
        return diff_serve(query, request->diff);
    case PMCD__REQUEST__KIND_CODE:
        return code_serve(query, request->code);
    case PMCD__REQUEST__KIND_TIMELINE:
        return timeline_serve(query, request->timeline);
    case PMCD__REQUEST__KIND_LOSSES:
        return timeline_serve_losses(query, request->losses);
    case PMCD__REQUEST__KIND_DUMP:
        return export_serve(query, request->dump);
    default:
        return fail(query->error, ENOTSUP, "this request needs a running daemon");
    }
}

int query_serve(sqlite3 *db, const Pmcd__Request *request, const struct query_caller *caller,
                const struct reply_sink *sink, struct error *error)
{
    const struct query query = {db, caller, sink, error};
    return db ? guard_run(&query, request, dispatch) : dispatch(&query, request);
}
