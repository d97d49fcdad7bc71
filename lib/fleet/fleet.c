/* ClickHouse adds the samples up. Then the frames and the stacks that they name are fetched, each
 * once. */
#include "fleet/fleet.h"

#include <inttypes.h>

#include "base/text.h"
#include "fleet/hint.h"
#include "fleet/recordings.h"
#include "fleet/where.h"
#include "query/wait_time.h"

struct sum {
    struct entry entry;
    uint64_t stack;
};

struct filling {
    struct profile *profile;
    const struct fleet *fleet;
    VEC(struct sum) sums;
    hash_list stacks;     /* theirs, each once */
    hash_list ids;        /* of the filter, for where_tasks */
    struct map nodes;     /* by a stack's hash, + 2; 1 until the stack has come */
    struct map locations; /* by a frame's hash, + 1 */
    struct intern tasks;  /* their columns, as they came */
    double squared_weights;
    bool has_old_tables; /* as release 1 made them */
};

static void filling_release(struct filling *filling)
{
    vec_free(&filling->sums);
    vec_free(&filling->stacks);
    vec_free(&filling->ids);
    map_free(&filling->nodes);
    map_free(&filling->locations);
    intern_free(&filling->tasks);
}

uint32_t fleet_keep(struct selection *selection, struct cursor text)
{
    AUTO_BUFFER clean = {0};
    text_add_clean(&clean, text.at, text.left);
    return clean.len ? intern_text(&selection->texts, clean.at) : 0;
}

enum {
    HOST,
    COMM,
    CGROUP,
    PROCESS,
    EXE,
    SERVICE,
    CONTAINER,
    TEXTS,
    TASK_NUMBERS = 2 * sizeof(int32_t) + 3 * sizeof(int64_t)
};

/* Release 1 ships neither a service nor a container, and then the other columns tell what they can.
 */
static struct identity identify(struct selection *selection, const uint32_t texts[TEXTS])
{
    struct identity identity = identity_find(
        &selection->identities, &selection->texts,
        (struct identity_facts){texts[PROCESS], texts[EXE], 0, texts[CGROUP], texts[CONTAINER]});
    identity.of[IDENTITY_SERVICE] = texts[SERVICE] ?: identity.of[IDENTITY_SERVICE];
    return identity;
}

static void add_task(struct selection *selection, struct cursor in)
{
    uint32_t texts[TEXTS];
    for (size_t i = 0; i < TEXTS; i++)
        texts[i] = fleet_keep(selection, rowbinary_text(&in));
    int32_t pid = (int32_t)cursor_u32(&in), tid = (int32_t)cursor_u32(&in);
    uint64_t process_id = cursor_u64(&in), thread_id = cursor_u64(&in);
    /* Ids are a database's own, and a host may have had several. */
    uint64_t origin = map_hash(texts[HOST], cursor_u64(&in));
    vec_add(&selection->processes,
            {(int64_t)map_hash(origin, process_id), .pid = pid, .comm = texts[PROCESS],
             .exe = texts[EXE], .cgroup = texts[CGROUP], .host = texts[HOST]});
    vec_add(&selection->tasks, {.thread_id = (int64_t)map_hash(origin, thread_id),
                                .process = selection->processes.len - 1,
                                .tid = tid,
                                .comm = texts[COMM],
                                .cgroup = texts[CGROUP],
                                .identity = identify(selection, texts)});
}

static int take_sum(void *context, struct cursor *row)
{
    struct filling *filling = context;
    struct selection *selection = &filling->profile->selection;
    struct cursor task = *row;
    for (size_t i = 0; i < TEXTS; i++)
        rowbinary_text(row);
    cursor_take(row, TASK_NUMBERS);
    task.left -= row->left;
    struct sum sum = {.stack = cursor_u64(row)};
    sum.entry.time_ns = (int64_t)cursor_u64(row);
    sum.entry.cpu = cursor_u32(row);
    uint8_t cut = cursor_u8(row);
    sum.entry.cut = MIN(cut, CUT_KINDS - 1);
    sum.entry.samples = cursor_u64(row);
    sum.entry.weight = cursor_u64(row);
    double squares;
    cursor_copy(row, &squares, sizeof(squares));
    if (row->failed)
        return 0;
    sum.entry.task = intern_bytes(&filling->tasks, task.at, task.left) - 1;
    if (sum.entry.task == selection->tasks.len)
        add_task(selection, task);
    if (!map_get(&filling->nodes, sum.stack, 0)) {
        map_put(&filling->nodes, sum.stack, 0, 1);
        vec_add(&filling->stacks, sum.stack);
    }
    filling->squared_weights += squares;
    vec_add(&filling->sums, sum);
    return 0;
}

/* The samples that count in the selected time lie before this. */
static int64_t horizon_of(const struct selection *selection)
{
    return wait_time_applies(selection) ? wait_time_horizon(selection->until_ns)
                                        : selection->until_ns;
}

/* A new string with the SQL for a sample's weight; for a wait, as wait_time_clip has it. */
static char *weight_of(const struct selection *selection)
{
    if (!wait_time_applies(selection))
        return mem_strdup("weight");
    return mem_printf("toUInt64(greatest(least(time_ns, toInt64(%" PRId64 ")) - greatest(time_ns - "
                      "toInt64(weight), toInt64(%" PRId64 ")), toInt64(0)))",
                      MAX(selection->until_ns, 0), MAX(selection->since_ns, 0));
}

static const char *identity_columns(const struct filling *filling)
{
    return filling->has_old_tables ? "cgroup, process, exe"
                                   : "cgroup, process, exe, service, container";
}

static int take_identity(void *context, struct cursor *row)
{
    struct filling *filling = context;
    struct selection *selection = &filling->profile->selection;
    uint64_t hash = cursor_u64(row);
    uint32_t texts[TEXTS] = {0};
    for (size_t i = CGROUP; i <= (filling->has_old_tables ? EXE : CONTAINER); i++)
        texts[i] = fleet_keep(selection, rowbinary_text(row));
    if (!row->failed &&
        identity_passes(&selection->identities, &selection->texts, identify(selection, texts)))
        vec_add(&filling->ids, hash);
    return 0;
}

/* The rules are ours, so we try them on each distinct identity, and hand back those that pass. */
static int where_identities(struct filling *filling, const char *samples, struct buffer *sql)
{
    const struct selection *selection = &filling->profile->selection;
    if (!identity_filter_is_set(&selection->identities))
        return 0;
    const char *columns = identity_columns(filling);
    AUTO_FREE char *distinct = mem_printf("SELECT sipHash64(%s), %s FROM samples %s GROUP BY %s",
                                          columns, columns, samples, columns);
    TRY(clickhouse_select(filling->fleet->server,
                          &(struct clickhouse_select){distinct, take_identity, filling},
                          selection->query->error));
    buffer_printf(sql,
                  filling->ids.len ? " AND sipHash64(%s) GLOBAL IN (SELECT hash FROM wanted)"
                                   : " AND cpu != cpu",
                  columns);
    return 0;
}

/* What the view does not tell apart is left out of the key, and comes as a blank. */
static int read_sums(struct filling *filling, const Pmcd__Filter *filter)
{
    const struct profile *profile = filling->profile;
    const struct selection *selection = &profile->selection;
    unsigned detail = profile->detail, only = detail & PROFILE_ONLY_SOME;
    bool all = (detail & PROFILE_TASKS) && !only,
         identities = all || (only & PROFILE_ONLY_IDENTITIES);
    /* A wait is cut at the steps' ends, for which its own time is needed. */
    AUTO_FREE char *time =
        profile->step_ns > 1 && !wait_time_applies(selection)
            ? mem_printf("toInt64(time_ns - time_ns %% %" PRId64 ")", profile->step_ns)
            : mem_strdup("time_ns");
    const struct {
        const char *column, *blank;
        bool is_wanted;
    } keys[] = {
        {"host", "''", all || (only & PROFILE_ONLY_HOSTS)},
        {"comm", "''", all || (only & PROFILE_ONLY_COMMS)},
        {"cgroup", "''", identities || (only & PROFILE_ONLY_CGROUPS)},
        {"process", "''", identities},
        {"exe", "''", identities},
        {"service", "''", identities && !filling->has_old_tables},
        {"container", "''", identities && !filling->has_old_tables},
        {"pid", "toInt32(0)", all},
        {"tid", "toInt32(0)", all},
        {"process_id", "toInt64(0)", all},
        {"thread_id", "toInt64(0)", all},
        {"recording", "toUInt64(0)", all},
        {"stack", "toUInt64(0)", detail & PROFILE_STACKS},
        {time, "toInt64(0)", profile->step_ns},
        {"cpu", "toInt32(0)", detail & PROFILE_CPUS},
    };
    AUTO_BUFFER sql = {0}, groups = {0};
    buffer_add_text(&sql, "SELECT ");
    for (size_t i = 0; i < LENGTH(keys); i++) {
        buffer_printf(&sql, keys[i].is_wanted ? "%s, " : "%s AS blank%zu, ",
                      keys[i].is_wanted ? keys[i].column : keys[i].blank, i);
        if (keys[i].is_wanted)
            buffer_printf(&groups, "%s, ", keys[i].column);
    }
    const char *event = selection_text(selection, selection->event);
    AUTO_FREE char *weight = weight_of(selection);
    AUTO_BUFFER samples = {0};
    buffer_add_text(&samples, "WHERE event = ");
    bool is_in_use = selection_is_of(selection, SCHEMA_INUSE);
    clickhouse_quote(&samples, is_in_use ? SCHEMA_ALLOC : event);
    where_origin(&samples, filling->fleet, filter->recording, event);
    where_time(&samples, selection->since_ns, horizon_of(selection));
    if (is_in_use) {
        buffer_add_text(
            &samples,
            " AND (host, recording, time_ns) GLOBAL NOT IN (SELECT host, recording,"
            " toInt64(time_ns - toInt64(weight)) FROM samples WHERE event = '" SCHEMA_FREED "'");
        where_origin(&samples, filling->fleet, filter->recording, event);
        where_time(&samples, selection->since_ns, selection->until_ns);
        buffer_add_text(&samples, ")");
    }
    buffer_printf(&sql, "cut, count(), sum(%s), sum(toFloat64(%s) * %s) FROM samples FINAL %s",
                  weight, weight, weight, samples.at);
    if (wait_time_applies(selection))
        buffer_printf(&sql, " AND %s > 0", weight);
    filling->ids.len = 0;
    TRY(where_identities(filling, samples.at, &sql));
    where_tasks(&sql, selection, &filling->ids);
    buffer_printf(&sql, " GROUP BY %scut", buffer_text(&groups));
    if (profile->step_ns)
        buffer_printf(&sql, " ORDER BY %s", time);
    return clickhouse_select(
        filling->fleet->server,
        &(struct clickhouse_select){sql.at, take_sum, filling, filling->ids.at, filling->ids.len},
        selection->query->error);
}

static int take_frame(void *context, struct cursor *row)
{
    struct filling *filling = context;
    struct selection *selection = &filling->profile->selection;
    uint64_t hash = cursor_u64(row);
    struct cursor function = rowbinary_text(row), module = rowbinary_text(row),
                  file = rowbinary_text(row);
    struct location location = {.line = cursor_u32(row)};
    location.in_kernel = cursor_u8(row);
    location.is_inlined = cursor_u8(row);
    struct cursor language = rowbinary_text(row);
    location.is_runtime = cursor_u8(row);
    location.start_line = cursor_u32(row);
    if (row->failed)
        return 0;
    location.language = language_find(selection_text(selection, fleet_keep(selection, language)));
    location.function = fleet_keep(selection, function);
    location.module = fleet_keep(selection, module);
    location.source = fleet_keep(selection, file);
    map_put(&filling->locations, hash, 0, profile_add_named(filling->profile, location) + 1);
    return 0;
}

/* Only if someone has dropped a day from some tables and not from others. */
static uint32_t add_missing(struct profile *profile, uint32_t parent)
{
    uint32_t name = intern_text(&profile->selection.texts, "[not in ClickHouse]");
    return profile_add_child(profile, parent,
                             profile_add_named(profile, (struct location){name, name}));
}

static int take_stack(void *context, struct cursor *row)
{
    struct filling *filling = context;
    uint64_t hash = cursor_u64(row);
    struct cursor frames = rowbinary_array(row, sizeof(uint64_t));
    if (row->failed)
        return 0;
    uint32_t node = 0;
    while (frames.left) {
        uint64_t location = map_get(&filling->locations, cursor_u64(&frames), 0);
        node = location ? profile_add_child(filling->profile, node, location - 1)
                        : add_missing(filling->profile, node);
    }
    map_put(&filling->nodes, hash, 0, node ? node + 2 : 1);
    return 0;
}

static int read_some_stacks(struct filling *filling, const uint64_t *hashes, size_t count)
{
    const struct selection *selection = &filling->profile->selection;
    AUTO_BUFFER days = {0};
    where_days(&days, selection->since_ns, horizon_of(selection));
    AUTO_FREE char *source = mem_printf(
        "FROM stacks WHERE hash GLOBAL IN (SELECT hash FROM wanted)%s", buffer_text(&days));
    AUTO_FREE char *of_frames = mem_printf(
        "SELECT hash, any(function), any(module), any(file), any(line), any(kernel), any(inlined),"
        " %s FROM frames WHERE hash GLOBAL IN (SELECT DISTINCT arrayJoin(frames) %s)%s GROUP BY "
        "hash",
        filling->has_old_tables ? "'', toUInt8(0), toUInt32(0)"
                                : "any(language), any(runtime), max(start_line)",
        source, buffer_text(&days));
    AUTO_FREE char *of_stacks = mem_printf("SELECT hash, any(frames) %s GROUP BY hash", source);
    struct clickhouse *server = filling->fleet->server;
    TRY(clickhouse_select(
        server, &(struct clickhouse_select){of_frames, take_frame, filling, hashes, count},
        selection->query->error));
    return clickhouse_select(
        server, &(struct clickhouse_select){of_stacks, take_stack, filling, hashes, count},
        selection->query->error);
}

/* Whether a statement failed as for an unknown column, and is worth trying without the new ones. */
static bool finds_old_tables(struct filling *filling, int result)
{
    return result == -EPROTO && !filling->has_old_tables && (filling->has_old_tables = true);
}

/* All at once, unless a proxy limits the size of a request. */
static int read_stacks(struct filling *filling)
{
    for (size_t done = 0, most = SIZE_MAX; done < filling->stacks.len;) {
        size_t count = MIN(most, filling->stacks.len - done);
        int result = read_some_stacks(filling, filling->stacks.at + done, count);
        if (result == -EMSGSIZE && count > 1) {
            most = count / 2;
            continue;
        }
        if (finds_old_tables(filling, result))
            continue;
        TRY(result);
        done += count;
    }
    return 0;
}

int fleet_fill_profile(struct profile *profile, const struct query *query,
                       const Pmcd__Filter *filter)
{
    CLEANUP(filling_release) struct filling filling = {profile, query->caller->context};
    if (filter->n_under)
        return fail(query->error, ENOTSUP,
                    "the fleet store has no process trees" CURE "use --cgroup in place of --under");
    TRY(selection_take_filter(&profile->selection, query, filter));
    TRY(fleet_recordings_read(profile, filling.fleet, filter));
    TRY(profile_choose_step(profile));
    int result = read_sums(&filling, filter);
    TRY(!filling.sums.len && finds_old_tables(&filling, result) ? read_sums(&filling, filter)
                                                                : result);
    if (!filling.sums.len)
        TRY(hint_find(profile, filling.fleet, filter));
    bool has_waits = profile->is_unordered = wait_time_applies(&profile->selection);
    bool has_stacks = (profile->detail & PROFILE_STACKS) && filling.sums.len;
    if (has_stacks)
        TRY(read_stacks(&filling));
    vec_each(sum, &filling.sums) {
        uint64_t node = has_stacks ? map_get(&filling.nodes, sum->stack, 0) : 2;
        sum->entry.node = node > 1 ? node - 2 : add_missing(profile, 0);
        sum->entry.time_ns = MIN(sum->entry.time_ns, profile->selection.until_ns);
        TRY((has_waits ? wait_time_add : profile_add)(profile, sum->entry));
        profile->selection.recording.message.samples += sum->entry.samples;
    }
    profile->squared_weights = filling.squared_weights;
    return 0;
}
