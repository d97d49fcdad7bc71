#include "serve/serve.h"

#include "export/export.h"
#include "query/changes.h"
#include "query/code.h"
#include "query/counts.h"
#include "query/diff.h"
#include "query/guard.h"
#include "query/ps.h"
#include "query/recordings.h"
#include "query/report.h"
#include "query/sql.h"
#include "query/thread_stacks.h"
#include "query/timeline.h"
#include "query/tree.h"

/* Each kind of request that is answered from a database, with the call that answers it. */
/* clang-format off */
#define VIEWS(X) \
    X(LIST, recordings_list(query, NULL)) \
    X(LABELLED, recordings_list(query, request->labelled)) \
    X(REPORT, report_serve(query, request->report)) \
    X(QUERY, sql_serve(query, request->query->sql)) \
    X(COUNTS, counts_serve(query, request->counts)) \
    X(PS, ps_serve(query, request->ps)) \
    X(TREE, tree_serve(query, request->tree)) \
    X(DIFF, diff_serve(query, request->diff)) \
    X(CODE, code_serve(query, request->code)) \
    X(TIMELINE, timeline_serve(query, request->timeline)) \
    X(LOSSES, timeline_serve_losses(query, request->losses)) \
    X(STACKS, thread_stacks_serve(query, request->stacks)) \
    X(CHANGES, changes_serve(query, request->changes)) \
    X(DUMP, export_serve(query, request->dump))
/* clang-format on */

bool serve_handles(const Pmcd__Request *request)
{
#define IS_KIND(kind, call) request->kind_case == PMCD__REQUEST__KIND_##kind ||
    return VIEWS(IS_KIND) false;
}

static int dispatch(const struct query *query, const Pmcd__Request *request)
{
#define SERVE(kind, call)                                 \
    if (request->kind_case == PMCD__REQUEST__KIND_##kind) \
        return call;
    VIEWS(SERVE)
    return fail(query->error, ENOTSUP, "this request needs a running daemon");
}

int serve_request(sqlite3 *db, const Pmcd__Request *request, const struct query_caller *caller,
                  const struct reply_sink *sink, struct error *error)
{
    const struct query query = {db, caller, sink, error};
    return db ? guard_run(&query, request, dispatch) : dispatch(&query, request);
}
