#include "fleet/recordings.h"

#include <inttypes.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "fleet/where.h"

static const int64_t usual_lag = 2 * MINUTE;

/* One event of one recording. Texts are the selection's. */
struct member {
    uint32_t host, event, unit;
    bool is_first, is_complete; /* the first of its recording */
    int64_t started_ns, stopped_ns, current_ns;
};

struct fleet_recordings {
    struct profile *profile;
    struct selection *selection;
    VEC(struct member) members; /* by host, then by start */
};

static void fleet_recordings_release(struct fleet_recordings *chosen)
{
    vec_free(&chosen->members);
}

static int take_member(void *context, struct cursor *row)
{
    struct fleet_recordings *chosen = context;
    struct cursor host = rowbinary_text(row), event = rowbinary_text(row),
                  unit = rowbinary_text(row);
    uint8_t flags[2];
    int64_t times[3];
    cursor_copy(row, flags, sizeof(flags));
    cursor_copy(row, times, sizeof(times));
    for (size_t i = 0; i < LENGTH(times); i++)
        times[i] = MAX(times[i], 0);
    if (!row->failed)
        vec_add(&chosen->members,
                {fleet_keep(chosen->selection, host), fleet_keep(chosen->selection, event),
                 fleet_keep(chosen->selection, unit), flags[0], flags[1], times[0], times[1],
                 times[2]});
    return 0;
}

static char *keep(struct selection *selection, const char *text)
{
    return (char *)intern_keep(&selection->recording.texts, text);
}

/* Takes over the text. */
static void add_notice(struct selection *selection, char *text)
{
    vec_add(&selection->recording.notices, keep(selection, text));
    WIRE_LEND(selection->recording.message, notices, selection->recording.notices);
    free(text);
}

static int64_t end_of(const struct member *member)
{
    return member->stopped_ns ?: member->current_ns;
}

/* A host that has been silent for a day is taken to be gone, not late. */
static bool is_in_window(const struct selection *selection, const struct member *member)
{
    return member->started_ns < selection->until_ns &&
           (member->stopped_ns ?: MIN(member->current_ns, INT64_MAX - DAY) + DAY) >=
               selection->since_ns;
}

/* As for a local recording, "cycles" also finds "cycles:u". */
static int likeness(const char *event, const char *wanted)
{
    size_t length = strlen(wanted);
    if (!length || strcmp(event, wanted) == 0)
        return 3;
    return strncasecmp(event, wanted, length) != 0 ? 0 : !event[length] ? 2 : event[length] == ':';
}

/* Of those that are most like the wanted one, the event that most recordings have first. */
static int choose_event(struct fleet_recordings *chosen, const char *wanted)
{
    struct selection *selection = chosen->selection;
    struct stored_recording *recording = &selection->recording;
    AUTO_MAP votes = {0};
    AUTO_BUFFER names = {0};
    uint64_t best = 0;
    vec_each(member, &chosen->members) {
        const char *event = selection_text(selection, member->event);
        uint64_t count = map_get(&votes, member->event, 0);
        if (!count) {
            buffer_printf(&names, "%s%s", names.len ? ", " : "", event);
            count = (uint64_t)likeness(event, wanted) << 48 | 1;
        }
        count += is_in_window(selection, member) ? 1 + member->is_first * (UINT64_C(1) << 24) : 0;
        map_put(&votes, member->event, 0, count);
        if (count > best && count >> 48) {
            best = count;
            selection->event = member->event;
            selection->unit = member->unit;
        }
    }
    if (!best)
        return fail(selection->query->error, ENOENT,
                    "none of those recordings has the event '%s'" CURE "they have %s", wanted,
                    buffer_text(&names));
    vec_add(&recording->events, keep(selection, selection_text(selection, selection->event)));
    map_remove(&votes, selection->event, 0);
    vec_each(member, &chosen->members) {
        if (!is_in_window(selection, member) || !map_get(&votes, member->event, 0) ||
            schema_is_detail(selection_text(selection, member->event)))
            continue;
        vec_add(&recording->events, keep(selection, selection_text(selection, member->event)));
        map_remove(&votes, member->event, 0);
    }
    WIRE_LEND(recording->message, events, recording->events);
    return 0;
}

/* Counts hosts, which come in order. */
struct tally {
    uint32_t count, first, last;
};

static void tally_add(struct tally *tally, const struct member *member, bool counts)
{
    if (!counts || (tally->count && tally->last == member->host))
        return;
    tally->first = tally->count++ ? tally->first : member->host;
    tally->last = member->host;
}

static void tally_tell(struct selection *selection, const struct tally *tally, const char *what)
{
    const char *first = selection_text(selection, tally->first);
    if (tally->count)
        add_notice(selection, tally->count == 1 ? mem_printf("the host %s %s", first, what)
                                                : mem_printf("%u hosts, such as %s, %s",
                                                             tally->count, first, what));
}

static void describe(struct fleet_recordings *chosen, const char *name)
{
    struct selection *selection = chosen->selection;
    Pmcd__Recording *message = &selection->recording.message;
    struct tally hosts = {0}, late = {0}, doubled = {0}, others = {0};
    int64_t due_ns = MIN(selection->until_ns, clock_unix() - usual_lag), covered_ns = 0;
    size_t recordings = 0;
    AUTO_MAP has_event = {0};
    vec_each(member, &chosen->members) {
        if (member->event != selection->event)
            continue;
        message->started_ns = MIN(message->started_ns ?: INT64_MAX, member->started_ns);
        message->stopped_ns = MAX(message->stopped_ns, end_of(member));
        if (!is_in_window(selection, member))
            continue;
        recordings++;
        map_put(&has_event, member->host, 0, 1);
        bool is_same_host = hosts.count && hosts.last == member->host;
        tally_add(&doubled, member,
                  is_same_host && MAX(member->started_ns, selection->since_ns) < covered_ns);
        covered_ns = MAX(is_same_host ? covered_ns : 0, end_of(member));
        tally_add(&late, member, !member->is_complete && member->current_ns < due_ns);
        tally_add(&hosts, member, true);
    }
    vec_each(member, &chosen->members)
        tally_add(&others, member,
                  is_in_window(selection, member) && !map_get(&has_event, member->host, 0));
    tally_tell(selection, &others, "measured only other events, which are not added to this one");
    tally_tell(selection, &late,
               "had not shipped all of this time; see current_ns in the recordings table");
    tally_tell(
        selection, &doubled,
        "had recordings running at once, so the same work may count twice; choose one by name");
    AUTO_FREE char *target = mem_printf(
        "%s recording%s on %s host%s", units_count((int64_t)recordings).text,
        recordings == 1 ? "" : "s", units_count(hosts.count).text, hosts.count == 1 ? "" : "s");
    AUTO_FREE char *clean = text_clean(name);
    message->name = keep(selection, clean);
    message->target = keep(selection, target);
    message->kind = "record";
    message->state = "stopped";
}

static int take_sums(void *sums, struct cursor *row)
{
    cursor_copy(row, sums, 3 * sizeof(uint64_t));
    return 0;
}

/* The commonest reason comes last. */
static int take_loss(void *context, struct cursor *row)
{
    struct profile *profile = context;
    uint64_t count = cursor_u64(row);
    struct cursor reason = rowbinary_text(row), unit = rowbinary_text(row);
    if (row->failed)
        return 0;
    profile_add_loss(profile, fleet_keep(&profile->selection, reason),
                     fleet_keep(&profile->selection, unit), count);
    profile->selection.recording.message.lost = profile->summary.lost;
    return 0;
}

static int read_losses(struct fleet_recordings *chosen, const struct fleet *fleet, const char *name)
{
    struct selection *selection = chosen->selection;
    AUTO_BUFFER origin = {0}, sql = {0};
    where_origin(&origin, fleet, name, selection_text(selection, selection->event));
    buffer_printf(&sql, "SELECT sum(count) AS lost, reason, unit FROM losses FINAL WHERE 1%s",
                  origin.at);
    where_time(&sql, selection->since_ns, selection->until_ns);
    buffer_add_text(&sql, " GROUP BY reason, unit ORDER BY lost");
    TRY(clickhouse_select(fleet->server,
                          &(struct clickhouse_select){sql.at, take_loss, chosen->profile},
                          selection->query->error));

    uint64_t gaps[3] = {0};
    AUTO_FREE char *span =
        mem_printf("least(end_ns, toInt64(%" PRId64 ")) - greatest(start_ns, toInt64(%" PRId64 "))",
                   selection->until_ns, MAX(selection->since_ns, 0));
    buffer_truncate(&sql, 0);
    buffer_printf(&sql,
                  "SELECT sumIf(intDiv(%s, 1000000), reason != 'expired'), countIf(reason = "
                  "'expired'), sum(samples)"
                  " FROM gaps FINAL WHERE %s > 0%s",
                  span, span, origin.at);
    TRY(clickhouse_select(fleet->server, &(struct clickhouse_select){sql.at, take_sums, gaps},
                          selection->query->error));
    if (gaps[0])
        add_notice(
            selection,
            mem_printf(
                "over all hosts, %s of this time was not measured; the gaps table says when and "
                "why",
                units_duration((int64_t)MIN(gaps[0], INT64_MAX / MILLISECOND) * MILLISECOND).text));
    if (gaps[1])
        add_notice(selection, mem_printf("%s samples from around this time expired before they "
                                         "were shipped; the gaps table says where",
                                         units_count((int64_t)gaps[2]).text));
    return 0;
}

int fleet_recordings_read(struct profile *profile, const struct fleet *fleet,
                          const Pmcd__Filter *filter)
{
    struct selection *selection = &profile->selection;
    CLEANUP(fleet_recordings_release) struct fleet_recordings chosen = {profile, selection};
    AUTO_BUFFER sql = {0};
    buffer_add_text(
        &sql,
        "SELECT host, event, unit, event = first, complete, started_ns, stopped_ns, current_ns"
        " FROM (SELECT host, events, units, events[1] AS first, complete, started_ns, stopped_ns,"
        " current_ns FROM recordings FINAL WHERE 1");
    where_recordings(&sql, fleet, filter->recording);
    buffer_add_text(&sql, ") ARRAY JOIN events AS event, units AS unit ORDER BY host, started_ns");
    TRY(clickhouse_select(fleet->server, &(struct clickhouse_select){sql.at, take_member, &chosen},
                          selection->query->error));
    bool is_narrowed = *filter->recording || fleet->hosts || fleet->label_count;
    if (!chosen.members.len)
        return fail(selection->query->error, ENOENT,
                    is_narrowed ? "%s has no recording with that name, --host and --label" CURE
                                  "its recordings table lists them (ids mean nothing across hosts)"
                                : "%s has no recordings yet" CURE "ship some with pmcd-push",
                    clickhouse_address(fleet->server)->url);
    int64_t earliest_ns = INT64_MAX;
    vec_each(member, &chosen.members)
        earliest_ns = MIN(earliest_ns, member->started_ns);
    TRY(selection_take_time(selection, filter, earliest_ns));
    pmcd__recording__init(&selection->recording.message);
    TRY(choose_event(&chosen, filter->event));
    describe(&chosen, filter->recording);
    const char *unsafe = clickhouse_unsafe_settings(fleet->server);
    if (unsafe)
        add_notice(selection, mem_printf("rows may be missing, since the server does not let this "
                                         "user change %s; give its profile readonly = 2",
                                         unsafe));
    return read_losses(&chosen, fleet, filter->recording);
}
