#include "fleet/refusal.h"

#include <ctype.h>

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
     "name another database, as in URL/?database=pmcd2, or after an upgrade run 'pmcd-push --init' "
     "on every server",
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
     {159, 201, 202, 242, 252, 1429}},
    {"cannot reach one of its shards", "bring that server back", EHOSTUNREACH, {32, 209, 210, 279}},
    {"limits what this user's queries may read or return",
     "raise the limit or, for a report, narrow it with --since",
     E2BIG,
     {158, 191, 307, 396}},
    {"refuses requests of this size",
     "raise the limit of the proxy in front of ClickHouse",
     EMSGSIZE,
     {1413, 1414, 1431}},
    {"is a proxy that cannot reach ClickHouse", "bring that server back", EHOSTUNREACH, {1502}},
    {"is a proxy that gave up waiting",
     "raise its time-out, or see why ClickHouse is slow",
     ETIME,
     {1408, 1504}},
    {"is overloaded, or is a proxy with no server that is up",
     "try later, and see its log",
     EBUSY,
     {1503}},
    {"is behind a proxy that wants credentials",
     "give them in http_proxy or https_proxy, or name the server in no_proxy",
     EACCES,
     {1407}},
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
        return fail(error, refusal->code, "%s %s" CURE "%s (%s)", address->url, refusal->meaning,
                    refusal->cure, quote.at);
    return fail(error, EIO, "%s failed (%s)" CURE "%s", address->url, quote.at,
                is_clickhouse || status >= 500 ? "its log says more"
                                               : "check that this is ClickHouse's HTTP port");
}

/* Following it would hand the credentials and the profiles to a server that nobody named. */
int refusal_explain_redirect(const struct address *address, long status, const char *location,
                             struct error *error)
{
    AUTO_BUFFER place = {0};
    text_add_clean(&place, location, MIN(strcspn(location, "?#"), LONGEST_QUOTE));
    return fail(
        error, EPROTO,
        "%s redirects to %s (HTTP %ld)" CURE "if that is the server, give it as --clickhouse",
        address->url, strchr(location, '@') ? "another address" : buffer_text(&place), status);
}

int refusal_explain_other_server(const struct address *address, struct error *error)
{
    return fail(error, EPROTO,
                "%s gave an answer that is not ClickHouse's, or its tables are not pmcd's" CURE
                "check the URL, and any proxy in front of the server",
                address->url);
}

/* A name in a row can spell an exception too, but a number follows it, with bytes that no text has.
 */
const char *refusal_find_exception(const struct buffer *body)
{
    const char *end = buffer_text(body) + body->len, *text = end;
    while (text > buffer_text(body) && ((uint8_t)text[-1] >= ' ' || isspace((uint8_t)text[-1])))
        text--;
    const char *code = strstr(text, "Code: ");
    return code && strstr(code, "Exception: ") ? code : NULL;
}
