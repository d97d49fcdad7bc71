#include "query/query.h"

#include "base/units.h"

enum { STEPS_PER_CHECK = 100000 };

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
