#include "fleet/where.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

static void add_literal(struct buffer *pattern, char letter)
{
    buffer_printf(pattern, ispunct((unsigned char)letter) ? "\\%c" : "%c", letter);
}

/* Where a set such as [!a-c[:digit:]] ends, or NULL. A ] at its start is one of its members. */
static const char *end_of_set(const char *set)
{
    const char *at = set + 1 + (set[1] == '!' || set[1] == '^');
    for (at += *at == ']'; *at && *at != ']'; at++)
        if (text_starts(at, "[:") && strstr(at, ":]"))
            at = strstr(at, ":]") + 1;
    return *at ? at : NULL;
}

/* The server's classes hold only ASCII, so some need more to hold what they do on a host. */
static void add_class(struct buffer *pattern, const char *at)
{
    static const char *const classes[][2] = {{"[:alnum:]", "\\pL"},
                                             {"[:alpha:]", "\\pL"},
                                             {"[:lower:]", "\\p{Ll}"},
                                             {"[:upper:]", "\\p{Lu}"},
                                             {"[:graph:]", "\\pL\\pM\\pN\\pP\\pS"},
                                             {"[:print:]", "\\pL\\pM\\pN\\pP\\pS\\p{Zs}"},
                                             {"[:punct:]", "\\pP\\pS"},
                                             {"[:blank:]", ""},
                                             {"[:cntrl:]", ""},
                                             {"[:digit:]", ""},
                                             {"[:space:]", ""},
                                             {"[:xdigit:]", ""}};
    for (size_t i = 0; i < LENGTH(classes); i++)
        if (text_starts(at, classes[i][0]))
            buffer_printf(pattern, "%s%s", classes[i][0], classes[i][1]);
}

static const char *after_character(const char *at)
{
    for (at++; (*at & 0xc0) == 0x80;)
        at++;
    return at;
}

static void add_character(struct buffer *pattern, const char *at)
{
    for (const char *end = after_character(at); at < end; at++)
        add_literal(pattern, *at);
}

/* A range such as z-a, or an unknown class, has no members in a glob. The server would refuse it.
 */
static void add_set(struct buffer *pattern, const char *at, const char *end)
{
    bool is_negated = *at == '!' || *at == '^';
    /* No name has a NUL, and with it the set is never empty. */
    buffer_add_text(pattern, is_negated ? "[^\\x00" : "[\\x00");
    for (at += is_negated; at < end;) {
        const char *next = after_character(at);
        if (text_starts(at, "[:") && strstr(at, ":]")) {
            next = strstr(at, ":]") + 2;
            add_class(pattern, at);
        } else if (*next == '-' && next + 1 < end) {
            const char *last = next + 1;
            if (strncmp(at, last, next - at) <= 0) { /* UTF-8 sorts as its characters do */
                add_character(pattern, at);
                buffer_add_text(pattern, "-");
                add_character(pattern, last);
            }
            next = after_character(last);
        } else {
            add_character(pattern, at);
        }
        at = next;
    }
    buffer_add_text(pattern, "]");
}

/* As text_matches does it. */
static void add_match(struct buffer *sql, const char *column, const char *glob)
{
    AUTO_BUFFER pattern = {0};
    /* In a group, or the server would first search for a literal that it picks out, and old ones
     * pick wrongly. */
    buffer_add_text(&pattern, "^(");
    for (const char *at = glob, *end; *at; at++) {
        if (*at == '[' && (end = end_of_set(at))) {
            add_set(&pattern, at + 1, end);
            at = end;
        } else if (*at == '*' || *at == '?') {
            buffer_add_text(&pattern, *at == '*' ? ".*" : ".");
        } else {
            add_literal(&pattern, *at);
        }
    }
    buffer_add_text(&pattern, ")$");
    buffer_printf(sql, "%s = ", column);
    clickhouse_quote(sql, glob);
    if (strpbrk(glob, "*?[")) {
        buffer_printf(sql, " OR match(%s, ", column);
        clickhouse_quote(sql, pattern.at);
        buffer_add_text(sql, ")");
    }
}

static void where_glob(struct buffer *sql, const char *column, const char *glob)
{
    if (!glob)
        return;
    buffer_add_text(sql, " AND (");
    add_match(sql, column, glob);
    buffer_add_text(sql, ")");
}

void where_cgroup(struct buffer *sql, const cgroup_filter *filter)
{
    vec_each(glob, filter) {
        buffer_add_text(sql, glob == filter->at ? " AND (" : " OR ");
        add_match(sql, "cgroup", *glob);
    }
    buffer_add_text(sql, filter->len ? ")" : "");
}

/* Names are stored clean, so what they are compared with must be too. */
static void where_text(struct buffer *sql, const char *before, const char *text)
{
    AUTO_FREE char *clean = text_clean(text);
    buffer_printf(sql, " AND %s", before);
    clickhouse_quote(sql, clean);
    buffer_add_text(sql, ")");
}

void where_recordings(struct buffer *sql, const struct fleet *fleet, const char *name)
{
    /* Release 1 shipped the recordings of `top`, which repeat the work that others measure. */
    static const char temporary[] = "temporary=top";
    AUTO_FREE char *hosts = text_clean(fleet->hosts);
    buffer_add_text(sql, " AND kind = 'record'");
    where_glob(sql, "host", hosts);
    if (*name)
        where_text(sql, "(name = ", name);
    bool wants_temporary = false;
    for (size_t i = 0; i < fleet->label_count; i++) {
        where_text(sql, "has(labels, ", fleet->labels[i]);
        wants_temporary |= strcmp(fleet->labels[i], temporary) == 0;
    }
    if (!wants_temporary)
        where_text(sql, "NOT has(labels, ", temporary);
}

void where_origin(struct buffer *sql, const struct fleet *fleet, const char *name,
                  const char *event)
{
    /* By itself too, so that the primary key is used. */
    AUTO_FREE char *hosts = text_clean(fleet->hosts);
    where_glob(sql, "host", hosts);
    buffer_add_text(
        sql,
        " AND (host, recording) GLOBAL IN (SELECT host, recording FROM recordings FINAL WHERE 1");
    where_recordings(sql, fleet, name);
    where_text(sql, "has(events, ", event);
    buffer_add_text(sql, ")");
}

/* Spelled out: a number would be read in the server's time zone. */
void where_day(struct buffer *sql, const char *comparison, int64_t time_ns)
{
    char day[16];
    time_t seconds = MIN(MAX(time_ns / SECOND, 0), INT32_MAX * INT64_C(19) / 10);
    strftime(day, sizeof(day), "%F", gmtime_r(&seconds, &(struct tm){0}));
    buffer_printf(sql, " AND day %s '%s'", comparison, day);
}

void where_days(struct buffer *sql, int64_t since_ns, int64_t until_ns)
{
    if (since_ns > DAY)
        where_day(sql, ">=", since_ns);
    if (until_ns != INT64_MAX)
        where_day(sql, "<=", MAX(until_ns, DAY));
}

void where_time(struct buffer *sql, int64_t since_ns, int64_t until_ns)
{
    where_days(sql, since_ns, until_ns);
    if (since_ns != INT64_MIN)
        buffer_printf(sql, " AND time_ns >= %" PRId64, since_ns);
    if (until_ns != INT64_MAX)
        buffer_printf(sql, " AND time_ns < %" PRId64, until_ns);
}

/* A statement has a limited length, so only a few ranges stand in it. The other ids go into the
 * table, each plus `tag`, which keeps the columns apart there. */
static void where_ids(struct buffer *sql, const char *column, const id_list *ids, uint64_t tag,
                      hash_list *wanted)
{
    enum { FEW_RANGES = 16, MOST_RANGES = 48, LONG_RANGE = 256 };
    size_t ranges = 0, wanted_before = wanted->len;
    for (size_t first = 0, last = 0; first < ids->len; first = ++last) {
        while (last + 1 < ids->len && ids->at[last + 1] == ids->at[last] + 1)
            last++;
        if (ranges < (last - first < LONG_RANGE ? FEW_RANGES : MOST_RANGES))
            buffer_printf(sql, "%s%s BETWEEN %u AND %u", ranges++ ? " OR " : " AND (", column,
                          ids->at[first], ids->at[last]);
        else
            for (size_t i = first; i <= last; i++)
                vec_add(wanted, tag + ids->at[i]);
    }
    if (wanted->len > wanted_before)
        buffer_printf(sql, " OR toUInt64(%s + %" PRIu64 ") GLOBAL IN (SELECT hash FROM wanted)",
                      column, tag);
    buffer_add_text(sql, ids->len ? ")" : "");
}

void where_tasks(struct buffer *sql, const struct selection *selection, hash_list *wanted)
{
    where_ids(sql, "pid", &selection->pids, UINT64_C(1) << 32, wanted);
    where_ids(sql, "tid", &selection->tids, UINT64_C(2) << 32, wanted);
    where_ids(sql, "cpu", &selection->cpus, UINT64_C(3) << 32, wanted);
    where_glob(sql, "comm", selection->comm);
    where_cgroup(sql, &selection->cgroups);
}
