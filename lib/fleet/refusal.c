#include "fleet/refusal.h"

#include "base/cursor.h"
#include "base/mem.h"
#include "base/text.h"

enum { LONGEST_QUOTE = 240 };

static const struct refusal {
    const char *meaning, *cure;
    int code;
    unsigned short numbers[8]; /* ClickHouse's error codes; HTTP's status + 1000 */
} refusals[] = {
    {"refused the credentials",
     "check the USER:PASSWORD in the file that --credentials names",
     EACCES,
     {192, 193, 194, 195, 516, 1401}},
    {"does not let this user do that",
     "grant it, or use another's credentials",
     EACCES,
     {164, 291, 452, 497, 1403}},
    {"lacks pmcd's tables",
     "run 'pmcd-push --init' with the same URL, on every server of a cluster",
     ENOENT,
     {60, 81}},
    {"has tables that are not pmcd's",
     "name another database, as in URL/?database=pmcd2",
     EPROTO,
     {16, 47}},
    {"is full", "add space or drop old days", ENOSPC, {243}},
    {"is out of memory",
     "raise max_memory_usage or, for a report, narrow it with --since",
     ENOMEM,
     {241}},
    {"is overloaded",
     "try later, and raise pmcd-push's --interval",
     EBUSY,
     {159, 201, 202, 242, 252, 1429, 1503}},
    {"cannot reach one of its shards", "bring that server back", EHOSTUNREACH, {32, 209, 210, 279}},
};

static const struct refusal *find_refusal(uint64_t number)
{
    for (const struct refusal *refusal = refusals; refusal < refusals + LENGTH(refusals); refusal++)
        for (const unsigned short *known = refusal->numbers; *known; known++)
            if (*known == number)
                return refusal;
    return NULL;
}

int refusal_explain(const struct address *address, long status, const char *body,
                    struct error *error)
{
    struct cursor in = cursor_over(body, strlen(body));
    bool is_clickhouse = cursor_accept(&in, "Code:");
    const struct refusal *refusal =
        find_refusal(is_clickhouse ? cursor_number(&in, 10) : (uint64_t)status + 1000);
    /* A write that fails half-way has the code of whatever was being written. */
    if (strstr(body, "No space left on device"))
        refusal = find_refusal(243);
    const char *words = strstr(body, "Exception: ");
    words = words ? words + strlen("Exception: ") : body;
    const char *end = strstr(words, ", e.what()") ?: words + strlen(words);
    AUTO_BUFFER quote = {0};
    buffer_printf(&quote, "HTTP %ld%s", status, is_clickhouse ? ": " : "");
    if (is_clickhouse)
        text_add_clean(&quote, words,
                       MIN(MIN((size_t)(end - words), strcspn(words, "\n")), LONGEST_QUOTE));
    if (refusal)
        return fail(error, refusal->code, "%s %s; %s (%s)", address->url, refusal->meaning,
                    refusal->cure, quote.at);
    return fail(error, EIO, "%s failed (%s); %s", address->url, quote.at,
                is_clickhouse ? "its log says more" : "check that this is ClickHouse's HTTP port");
}
