/* One recording as a database of its own. It holds only what the filter selects. */
#include "export/excerpt_code.h"
#include "export/export.h"
#include "format/migration.h"

struct excerpt {
    const struct query *query;
    sqlite3 *db;
    struct excerpt_ids ids;
    struct map tasks, processes; /* the ids that are wanted */
};

/* Copies the rows that `select` gives to the table of the same name. */
static int copy(struct excerpt *excerpt, const char *table, const char *select,
                struct db_values values)
{
    struct error *error = excerpt->query->error;
    AUTO_STATEMENT *from = NULL, *to = NULL;
    TRY(format_prepare(excerpt->query->db, select, values, &from, error));
    int width = sqlite3_column_count(from), found;
    AUTO_BUFFER insert = {0};
    buffer_printf(&insert, "INSERT OR IGNORE INTO %s (", table);
    /* By name, since a file of an older format lacks some. */
    for (int i = 0; i < width; i++) {
        char *name = sqlite3_mprintf("%s\"%w\"", i ? ", " : "", sqlite3_column_name(from, i));
        buffer_add_text(&insert, name ?: "");
        sqlite3_free(name);
    }
    for (int i = 0; i < width; i++)
        buffer_add_text(&insert, i ? ", ?" : ") VALUES (?");
    buffer_add_text(&insert, ")");
    TRY(db_prepare(excerpt->db, insert.at, DB_NO_VALUES, &to, error));
    while ((found = db_step(from, error)) > 0) {
        sqlite3_reset(to);
        for (int i = 0; i < width; i++)
            sqlite3_bind_value(to, i + 1, sqlite3_column_value(from, i));
        TRY(db_step(to, error));
    }
    return found;
}

static char *list_ids(const struct map *ids)
{
    struct buffer list = {0};
    buffer_add_text(&list, "[0");
    map_each(slot, ids)
        buffer_printf(&list, ",%lld", (long long)slot->a);
    buffer_add_text(&list, "]");
    return list.at;
}

static void want_task(struct excerpt *excerpt, const struct selection *selection,
                      const struct selected_task *task)
{
    map_put(&excerpt->tasks, task->id, 0, 1);
    map_put(&excerpt->processes, selection->processes.at[task->process].id, 0, 1);
}

#define LISTED " IN (SELECT value FROM json_each(?1))"

static int copy_counts(struct excerpt *excerpt, struct selection *selection)
{
    AUTO_STATEMENT *row = NULL;
    struct db_value channel = db_integer(selection->channel_id),
                    since = db_integer(selection->since_ns),
                    until = db_integer(selection->until_ns);
    TRY(db_prepare(excerpt->query->db,
                   "SELECT DISTINCT task_id, cpu FROM increment WHERE channel_id = ? AND time_ns "
                   ">= ? AND time_ns < ?",
                   DB_VALUES(channel, since, until), &row, excerpt->query->error));
    AUTO_MAP cpus = {0};
    int found;
    while ((found = db_step(row, excerpt->query->error)) > 0) {
        int64_t id = sqlite3_column_int64(row, 0), cpu = sqlite3_column_int64(row, 1);
        int task = id ? selection_task(selection, id) : 0;
        TRY(task);
        if (id && selection->tasks.at[task].matches)
            want_task(excerpt, selection, &selection->tasks.at[task]);
        if (!selection->cpus.len || id_list_has(&selection->cpus, cpu))
            map_put(&cpus, cpu + 2, 0, 1);
    }
    TRY(found);
    AUTO_FREE char *tasks = list_ids(&excerpt->tasks), *wanted_cpus = list_ids(&cpus);
    return copy(excerpt, "increment",
                "SELECT * FROM increment WHERE iif(task_id, task_id" LISTED
                ", NOT ?2) AND cpu + 2 IN (SELECT value FROM json_each(?3))"
                " AND channel_id = ?4 AND time_ns >= ?5 AND time_ns < ?6",
                DB_VALUES(db_text(tasks), db_integer(selection_filters_tasks(selection)),
                          db_text(wanted_cpus), channel, since, until));
}

/* Those without samples too, so that the process tree is whole. */
static int want_bystanders(struct excerpt *excerpt, struct selection *selection)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(excerpt->query->db,
                   "SELECT id FROM process WHERE recording_id = ? AND coalesce(coalesce(ended_ns, "
                   "used_ns) >= ?, 1) AND coalesce(started_ns < ?, 1)",
                   DB_VALUES(db_integer(selection->recording.message.id),
                             db_integer(selection->since_ns), db_integer(selection->until_ns)),
                   &row, excerpt->query->error));
    int found;
    while ((found = db_step(row, excerpt->query->error)) > 0) {
        int process = selection_process(selection, sqlite3_column_int64(row, 0));
        TRY(process);
        if (selection->processes.at[process].matches)
            map_put(&excerpt->processes, sqlite3_column_int64(row, 0), 0, 1);
    }
    return found;
}

#define INHERITED_SETS " IN (SELECT set_id FROM inheritance WHERE process_id" LISTED ")"
/* The other versions of a set tell of processes that were not chosen. */
#define IS_OF_A_VERSION                                                                       \
    " EXISTS (SELECT 1 FROM inheritance i WHERE process_id" LISTED " AND i.set_id = m.set_id" \
    " AND version >= since_version AND coalesce(version < until_version, 1))"

/* ?1 lists the processes, and ?2 is the last module id that the samples have taken. */
static int copy_mappings(struct excerpt *excerpt, struct db_values values)
{
    static const char *const selects[][2] = {
        {"mapping", "SELECT process_id, start_addr, mapped_ns, size, file_offset,"
                    " module_id + ?2 AS module_id FROM mapping WHERE process_id" LISTED},
        {"inheritance", "SELECT * FROM inheritance WHERE process_id" LISTED},
        {"mapping_set",
         "SELECT id, recording_id, 0 AS segment_id FROM mapping_set WHERE id" INHERITED_SETS},
        {"set_mapping",
         "SELECT set_id, start_addr, since_version, until_version, size, file_offset,"
         " module_id + ?2 AS module_id FROM set_mapping m WHERE set_id" INHERITED_SETS
         " AND" IS_OF_A_VERSION},
        {"module",
         "SELECT id + ?2 AS id, recording_id, kind, name, path, build_id, size, mtime_ns,"
         " 0 AS segment_id, runtime FROM module WHERE id IN (SELECT module_id FROM mapping"
         " WHERE process_id" LISTED
         " UNION SELECT module_id FROM set_mapping m WHERE set_id" INHERITED_SETS
         " AND" IS_OF_A_VERSION ")"},
    };
    for (size_t i = 0; i < LENGTH(selects); i++)
        TRY(copy(excerpt, selects[i][0], selects[i][1], values));
    return 0;
}

static int copy_rest(struct excerpt *excerpt, struct selection *selection)
{
    if (!selection->tids.len && !selection->comm && !selection->cpus.len)
        TRY(want_bystanders(excerpt, selection));
    AUTO_FREE char *tasks = list_ids(&excerpt->tasks), *processes = list_ids(&excerpt->processes);
    struct db_values of_processes = DB_VALUES(db_text(processes), db_integer(excerpt->ids.module));
    TRY(copy(excerpt, "task", "SELECT * FROM task WHERE id" LISTED, DB_VALUES(db_text(tasks))));
    TRY(copy(excerpt, "thread",
             "SELECT * FROM thread WHERE id IN (SELECT thread_id FROM task WHERE id" LISTED ")",
             DB_VALUES(db_text(tasks))));
    TRY(copy(excerpt, "process", "SELECT * FROM process WHERE id" LISTED, of_processes));
    TRY(copy_mappings(excerpt, of_processes));

    int64_t since_ns, until_ns;
    selection_span(selection, &since_ns, &until_ns);
    if (!until_ns) /* the chosen time is outside it */
        since_ns = until_ns = selection->recording.message.started_ns;
    struct db_values window =
        DB_VALUES(db_integer(selection->recording.message.id), db_integer(selection->since_ns),
                  db_integer(selection->until_ns));
    TRY(copy(excerpt, "loss",
             "SELECT * FROM loss WHERE recording_id = ? AND time_ns >= ? AND time_ns < ?", window));
    TRY(copy(excerpt, "gap",
             "SELECT * FROM gap WHERE recording_id = ? AND max(start_ns, end_ns) > ? AND "
             "min(start_ns, end_ns) < ?",
             window));
    TRY(copy(excerpt, "burst",
             "SELECT * FROM burst WHERE recording_id = ? AND end_ns > ? AND start_ns < ?", window));
    TRY(copy(excerpt, "recording", "SELECT * FROM recording WHERE id = ?", window));
    /* Whoever opens it must not find something to resume. */
    AUTO_FREE char *finish =
        mem_printf("UPDATE recording SET request = NULL, is_confined = 0, expired = 0, expired_ns "
                   "= NULL, started_ns = %lld, stopped_ns = %lld, updated_ns = %lld,"
                   " end_reason = iif(stopped_ns IS NULL, 'it was exported', end_reason), state = "
                   "iif(stopped_ns IS NULL, 'stopped', state),"
                   " samples = (SELECT count(*) FROM samples), truncated = (SELECT count(*) FROM "
                   "samples JOIN stack ON id = stack_id WHERE cut),"
                   " lost = (SELECT coalesce(sum(count), 0) FROM loss WHERE unit = 'samples');"
                   "UPDATE recording SET taken = samples + lost, expired_lost = 0;"
                   "UPDATE channel SET total = coalesce((SELECT sum(coalesce(weight, period)) FROM "
                   "sample WHERE channel_id = id),"
                   " (SELECT sum(value) FROM increment WHERE channel_id = id), 0); COMMIT",
                   (long long)since_ns, (long long)until_ns, (long long)until_ns);
    return db_script(excerpt->db, finish, excerpt->query->error);
}

static int add_event(struct excerpt *excerpt, struct profile *profile, const Pmcd__Filter *filter)
{
    profile->step_ns = 1;
    TRY(profile_load(profile, excerpt->query, filter,
                     PROFILE_STACKS | PROFILE_LINES | PROFILE_ADDRESSES | PROFILE_TASKS |
                         PROFILE_CPUS));
    struct selection *selection = &profile->selection;
    TRY(copy(excerpt, "channel", "SELECT * FROM channel WHERE id = ?",
             DB_VALUES(db_integer(selection->channel_id))));
    TRY(excerpt_write_samples(excerpt->db, profile, &excerpt->ids, excerpt->query->error));
    vec_each(entry, &profile->entries)
        want_task(excerpt, selection, &selection->tasks.at[entry->task]);
    return copy_counts(excerpt, selection);
}

/* What is in use follows from two other events, and a block is freed whichever thread took it. */
static int add_heap(struct excerpt *excerpt, Pmcd__Filter filter, int64_t recording_id)
{
    Pmcd__Filter window = PMCD__FILTER__INIT;
    window.recording = filter.recording;
    window.event = SCHEMA_FREED;
    window.since_ns = filter.since_ns;
    window.until_ns = filter.until_ns;
    window.since_is_offset = filter.since_is_offset;
    window.until_is_offset = filter.until_is_offset;
    AUTO_PROFILE freed = {0};
    TRY(add_event(excerpt, &freed, &window));
    return copy(excerpt, "channel",
                "SELECT * FROM channel WHERE recording_id = ? AND event = '" SCHEMA_INUSE "'",
                DB_VALUES(db_integer(recording_id)));
}

static int add_other(struct excerpt *excerpt, Pmcd__Filter filter, char *event)
{
    AUTO_PROFILE next = {0};
    filter.event = event;
    return add_event(excerpt, &next, &filter);
}

static int fill(struct excerpt *excerpt, struct export *export)
{
    Pmcd__Filter filter = PMCD__FILTER__INIT;
    filter = *(export->request->filter ?: &filter);
    filter.event = text_equal(filter.event, SCHEMA_INUSE) ? SCHEMA_ALLOC : filter.event;
    struct profile *first = export->profile;
    TRY(add_event(excerpt, first, &filter));
    const Pmcd__Recording *recording = first->summary.recording;
    AUTO_FREE char *id = mem_printf("%lld", (long long)recording->id);
    filter.recording = id;
    bool has_heap = selection_is_of(&first->selection, SCHEMA_ALLOC);
    for (size_t i = 1; !*filter.event && i < recording->n_events; i++) {
        has_heap |= text_equal(recording->events[i], SCHEMA_ALLOC);
        if (!text_equal(recording->events[i], SCHEMA_INUSE))
            TRY(add_other(excerpt, filter, recording->events[i]));
    }
    if (has_heap)
        TRY(add_heap(excerpt, filter, recording->id));
    if (recording->has_wakers && !filter.focus.len &&
        (!*filter.event || selection_is_of(&first->selection, SCHEMA_OFF_CPU)))
        TRY(add_other(excerpt, filter, SCHEMA_WAKERS));
    TRY(copy_rest(excerpt, &first->selection));
    return profile_send_summary(first);
}

static int open_in_memory(struct excerpt *excerpt)
{
    struct error *error = excerpt->query->error;
    sqlite3_int64 limit = (sqlite3_int64)excerpt->query->caller->memory_bytes ?: INT32_MAX;
    /* Only a database that was handed over as bytes can be handed back without a copy. */
    if (sqlite3_open(":memory:", &excerpt->db) != SQLITE_OK ||
        sqlite3_deserialize(excerpt->db, "main", NULL, 0, 0,
                            SQLITE_DESERIALIZE_RESIZEABLE | SQLITE_DESERIALIZE_FREEONCLOSE) !=
            SQLITE_OK)
        return db_fail(excerpt->db, error);
    sqlite3_file_control(excerpt->db, "main", SQLITE_FCNTL_SIZE_LIMIT, &limit);
    return format_begin_new(excerpt->db, error);
}

static void excerpt_release(struct excerpt *excerpt)
{
    sqlite3_close(excerpt->db);
    map_free(&excerpt->tasks);
    map_free(&excerpt->processes);
}

static int refuse_size(const struct query *query)
{
    const struct query_terms *terms = query_terms(query);
    bool is_limited = query->caller->memory_bytes;
    return fail(query->error, EBUSY,
                "the database would be too large to make in memory" CURE
                "narrow it with %s and %s%s%s%s",
                terms->since, terms->until, is_limited ? ", raise " : "",
                is_limited ? terms->memory_limit : "",
                is_limited && terms->can_read_file ? ", or read the file with --db" : "");
}

int excerpt_write(struct export *export)
{
    const struct query *query = export->query;
    CLEANUP(excerpt_release) struct excerpt excerpt = {query};
    if (query->caller->fill_profile)
        return fail(query->error, ENOTSUP, "only a local recording can be exported as a database");
    TRY(open_in_memory(&excerpt));
    int result = fill(&excerpt, export);
    if (result == -ENOSPC || result == -ENOMEM)
        return refuse_size(query);
    TRY(result);
    sqlite3_int64 size = 0;
    const unsigned char *bytes =
        sqlite3_serialize(excerpt.db, "main", &size, SQLITE_SERIALIZE_NOCOPY);
    for (sqlite3_int64 sent = 0; bytes && sent < size; sent += WIRE_CHUNK) {
        buffer_add(&export->pending, bytes + sent, MIN(size - sent, WIRE_CHUNK));
        TRY(export_flush(export));
    }
    return bytes ? 0 : fail(query->error, ENOMEM, "out of memory");
}
