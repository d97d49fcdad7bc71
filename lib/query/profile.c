#include "query/profile.h"

#include "db/scan.h"
#include "query/parts.h"
#include "query/sample_cache.h"
#include "query/stacks.h"

enum { ENTRIES_PER_CHECK = 4096, SAMPLES_AT_ONCE = 128 };

void profile_begin(struct profile *profile, unsigned detail)
{
    profile->detail = detail;
    pmcd__summary__init(&profile->summary);
    vec_add(&profile->nodes, {0});
}

uint32_t profile_add_binary(struct profile *profile, const struct binary *binary)
{
    const int64_t key[] = {binary->path, binary->build_id, binary->size, binary->mtime_ns,
                           binary->is_kernel};
    uint32_t number = intern_bytes(&profile->binary_numbers, key, sizeof(key));
    if (number > profile->binaries.len)
        vec_add(&profile->binaries, *binary);
    return number - 1;
}

static bool is_same_place(const struct location *a, const struct location *b)
{
    return a->source == b->source && a->line == b->line && a->binary == b->binary &&
           a->address == b->address && a->in_kernel == b->in_kernel &&
           a->is_inlined == b->is_inlined;
}

uint32_t profile_add_location(struct profile *profile, struct location location)
{
    if (!(profile->detail & PROFILE_LINES))
        location.source = location.line = 0;
    if (!(profile->detail & PROFILE_ADDRESSES))
        location.address = location.binary = 0;
    uint64_t code = (uint64_t)location.function << 32 | location.module;
    uint64_t place = map_hash((uint64_t)location.source << 32 | location.line,
                              location.address ^ ((uint64_t)location.binary << 40) ^
                                  ((uint64_t)location.is_inlined << 39));
    for (uint64_t number; (number = map_get(&profile->location_numbers, code, place)); place++)
        if (is_same_place(&profile->locations.at[number - 1], &location))
            return number - 1;
    vec_add(&profile->locations, location);
    map_put(&profile->location_numbers, code, place, profile->locations.len);
    return profile->locations.len - 1;
}

/* Most nodes have one child, so only the others take room in the map. */
uint32_t profile_add_child(struct profile *profile, uint32_t parent, uint32_t location)
{
    uint32_t first = profile->nodes.at[parent].first_child;
    if (first && profile->nodes.at[parent].first_location == location)
        return first;
    uint32_t child = first ? map_get(&profile->children, parent, location) : 0;
    if (child)
        return child;
    uint32_t second = first ? profile->nodes.at[first].next_sibling : 0;
    child = profile->nodes.len;
    vec_add(&profile->nodes, {parent, location, .next_sibling = second,
                              .depth = profile->nodes.at[parent].depth +
                                       !profile->locations.at[location].is_inlined});
    *(first ? &profile->nodes.at[first].next_sibling : &profile->nodes.at[parent].first_child) =
        child;
    if (first)
        map_put(&profile->children, parent, location, child);
    else
        profile->nodes.at[parent].first_location = location;
    return child;
}

static int check_memory(const struct profile *profile)
{
    const struct selection *selection = &profile->selection;
    uint64_t limit = selection->query->caller->memory_bytes;
    uint64_t bytes =
        profile->nodes.len * sizeof(struct node) + profile->entries.len * sizeof(struct entry) +
        profile->locations.len * sizeof(struct location) + selection->texts.bytes +
        selection->tasks.len * (sizeof(struct selected_task) + sizeof(struct selected_process)) +
        (profile->children.size + profile->entry_numbers.size + profile->location_numbers.size +
         selection->task_numbers.size + selection->process_numbers.size) *
            sizeof(struct map_slot);
    if (limit && bytes > limit)
        return fail(selection->query->error, EBUSY,
                    "the profile needs more than %s (query_memory); narrow it with --since and "
                    "--until, or read the file with --db",
                    units_bytes(limit).text);
    return 0;
}

static uint64_t key_of(const struct entry *entry)
{
    return (uint64_t)entry->task << 24 | (uint32_t)entry->cpu << 8 | entry->cut;
}

static int64_t step_of(const struct profile *profile, int64_t time_ns)
{
    return profile->step_ns ? time_ns - time_ns % profile->step_ns : 0;
}

static uint32_t task_of(struct profile *profile, uint32_t task)
{
    if (!(profile->detail & PROFILE_TASKS))
        return 0;
    if (!(profile->detail & PROFILE_ONLY_COMMS))
        return task;
    uint32_t comm = profile->selection.tasks.at[task].comm,
             number = map_get(&profile->tasks_by_comm, comm, 0);
    if (!number)
        map_put(&profile->tasks_by_comm, comm, 0, number = task + 1);
    return number - 1;
}

int profile_add(struct profile *profile, struct entry entry)
{
    entry.task = task_of(profile, entry.task);
    entry.cpu = profile->detail & PROFILE_CPUS ? entry.cpu : 0;
    profile->squared_weights +=
        (double)entry.weight * (double)entry.weight / (double)MAX(entry.samples, 1);
    entry.time_ns = step_of(profile, entry.time_ns);
    if (profile->step_ns && profile->entries.len &&
        entry.time_ns != vec_last(&profile->entries)->time_ns) {
        profile->step_start = profile->entries.len;
        map_free(&profile->entry_numbers);
    }
    /* Likewise, most nodes have one entry. */
    uint32_t *first = &profile->nodes.at[entry.node].first_entry;
    bool is_first = *first <= profile->step_start;
    size_t number = is_first ? 0
                    : key_of(&profile->entries.at[*first - 1]) == key_of(&entry)
                        ? *first
                        : map_get(&profile->entry_numbers, entry.node, key_of(&entry));
    if (number) {
        profile->entries.at[number - 1].samples += entry.samples;
        profile->entries.at[number - 1].weight += entry.weight;
        return 0;
    }
    vec_add(&profile->entries, entry);
    if (is_first)
        *first = profile->entries.len;
    else
        map_put(&profile->entry_numbers, entry.node, key_of(&entry), profile->entries.len);
    return profile->entries.len % ENTRIES_PER_CHECK ? 0 : check_memory(profile);
}

struct sample_scan {
    struct profile *profile;
    struct stack_reader *stacks;
    bool wants_tasks, wants_cpus;
    int task; /* of the sample before, or -1 */
    int64_t task_id;
    size_t count;
    int64_t stack_ids[SAMPLES_AT_ONCE];
    struct entry entries[SAMPLES_AT_ONCE];
};

/* In short loops of their own, the CPU waits for the memory of several samples at once. */
static int add_samples(struct sample_scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        TRY(stack_reader_find(scan->stacks, scan->stack_ids[i], &scan->entries[i]));
    const struct profile *profile = scan->profile;
    for (size_t i = 0; i < scan->count; i++) {
        uint32_t first = profile->nodes.at[scan->entries[i].node].first_entry;
        if (first)
            __builtin_prefetch(&profile->entries.at[first - 1]);
    }
    for (size_t i = 0; i < scan->count; i++)
        TRY(profile_add(scan->profile, scan->entries[i]));
    scan->count = 0;
    return 0;
}

static inline int take_sample(void *context, const struct stored_sample *sample)
{
    struct sample_scan *scan = context;
    struct selection *selection = &scan->profile->selection;
    if (scan->wants_tasks && (scan->task < 0 || sample->task_id != scan->task_id))
        scan->task = selection_task(selection, scan->task_id = sample->task_id);
    int task = scan->wants_tasks ? scan->task : 0;
    TRY(task);
    if ((scan->wants_tasks && !selection->tasks.at[task].matches) ||
        (selection->cpus.len && !id_list_has(&selection->cpus, sample->cpu)))
        return 0;
    scan->stack_ids[scan->count] = sample->stack_id;
    scan->entries[scan->count++] =
        (struct entry){sample->time_ns, .samples = sample->count,
                       .weight = sample->weight * sample->count, .task = task, .cpu = sample->cpu};
    return scan->count < SAMPLES_AT_ONCE ? 0 : add_samples(scan);
}

static int take_row(void *context, sqlite3_value **columns)
{
    const struct sample_scan *scan = context;
    const struct profile *profile = scan->profile;
    return take_sample(
        context,
        &(struct stored_sample){.time_ns = profile->step_ns ? sqlite3_value_int64(columns[4]) : 0,
                                .stack_id = sqlite3_value_int64(columns[0]),
                                .task_id = scan->wants_tasks ? sqlite3_value_int64(columns[2]) : 0,
                                .weight = sqlite3_value_type(columns[1]) == SQLITE_NULL
                                              ? profile->selection.period
                                              : (uint64_t)sqlite3_value_int64(columns[1]),
                                .cpu = scan->wants_cpus ? sqlite3_value_int(columns[3]) : 0,
                                .count = 1});
}

static int scan_table(struct sample_scan *scan, int64_t since_ns, int64_t until_ns)
{
    const struct selection *selection = &scan->profile->selection;
    struct error *error = selection->query->error;
    if (since_ns == until_ns)
        return 0;
    /* Each column costs its share of the time, even if it is not looked at. */
    AUTO_FREE char *sql = mem_printf("SELECT each_row(stack_id, weight%s) FROM sample "
                                     "WHERE channel_id = ? AND time_ns >= ? AND time_ns < ?",
                                     scan->profile->step_ns ? ", task_id, cpu, time_ns"
                                     : scan->wants_cpus     ? ", task_id, cpu"
                                     : scan->wants_tasks    ? ", task_id"
                                                            : "");
    AUTO_STATEMENT *statement = NULL;
    TRY(scan_prepare(selection->query->db, sql, &statement, error));
    return scan_run(
        statement,
        DB_VALUES(db_integer(selection->channel_id), db_integer(since_ns), db_integer(until_ns)),
        take_row, scan, error);
}

static int scan_samples(struct profile *profile, int64_t since_ns, int64_t until_ns)
{
    struct selection *selection = &profile->selection;
    CLEANUP(stack_reader_freep) struct stack_reader *stacks = NULL;
    TRY(stack_reader_new(profile, &stacks));
    struct sample_scan scan = {
        profile, stacks, (profile->detail & PROFILE_TASKS) || selection_filters_tasks(selection),
        (profile->detail & PROFILE_CPUS) || selection->cpus.len, .task = -1};
    int64_t cached_since_ns = since_ns, cached_until_ns = until_ns;
    sample_cache_narrow(selection, profile->step_ns, &cached_since_ns, &cached_until_ns);
    TRY(scan_table(&scan, since_ns, cached_since_ns));
    TRY(sample_cache_read(selection, cached_since_ns, cached_until_ns, take_sample, &scan));
    TRY(scan_table(&scan, cached_until_ns, until_ns));
    return add_samples(&scan);
}

static int read_database(struct profile *profile, const struct query *query,
                         const Pmcd__Filter *filter)
{
    struct selection *selection = &profile->selection;
    TRY(selection_open(selection, query, filter));
    TRY(parts_read(profile, filter, scan_samples));
    int64_t lost;
    TRY(db_get_integer(query->db,
                       "SELECT sum(count) FROM loss WHERE recording_id = ? AND time_ns >= ? AND "
                       "time_ns < ? AND unit = 'samples'",
                       DB_VALUES(db_integer(selection->recording.message.id),
                                 db_integer(selection->since_ns), db_integer(selection->until_ns)),
                       &lost, query->error));
    profile->summary.lost = lost;
    return selection_measure_gaps(selection, &profile->summary.gap_ns);
}

static void summarize(struct profile *profile)
{
    struct selection *selection = &profile->selection;
    Pmcd__Summary *summary = &profile->summary;
    summary->recording = &selection->recording.message;
    summary->event = (char *)selection_text(selection, selection->event);
    summary->unit = (char *)selection_text(selection, selection->unit);
    selection_span(selection, &summary->since_ns, &summary->until_ns);
    vec_each(entry, &profile->entries) {
        summary->total += entry->weight;
        summary->samples += entry->samples;
        summary->truncated += entry->cut ? entry->samples : 0;
        summary->too_deep += entry->cut == CUT_STACK_COPY ? entry->samples : 0;
    }
}

int profile_load(struct profile *profile, const struct query *query, const Pmcd__Filter *filter,
                 unsigned detail)
{
    if ((detail & PROFILE_ONLY_HOSTS) && !query->caller->fill_profile)
        return fail(query->error, EINVAL,
                    "this is a single host; --by host goes with --clickhouse");
    profile_begin(profile, detail);
    TRY((query->caller->fill_profile ?: read_database)(profile, query, filter));
    map_free(&profile->children);
    map_free(&profile->entry_numbers);
    summarize(profile);
    return 0;
}

int profile_send_summary(struct profile *profile)
{
    selection_end_reading(&profile->selection);
    return query_send(profile->selection.query, WIRE_REPLY(SUMMARY, summary, &profile->summary));
}

int profile_load_base(struct profile *base, const struct query *query, const Pmcd__Filter *filter,
                      unsigned detail)
{
    TRY(profile_load(base, query, filter, detail));
    selection_end_reading(&base->selection);
    return query_send(query, WIRE_REPLY(BASE_SUMMARY, base_summary, &base->summary));
}

const struct binary *profile_main_program(const struct profile *profile)
{
    const struct selection *selection = &profile->selection;
    AUTO_MAP weights = {0};
    vec_each(entry, &profile->entries) {
        uint32_t exe = selection->processes.at[selection->tasks.at[entry->task].process].exe;
        map_put(&weights, exe, 0, MAX(map_get(&weights, exe, 0) + entry->weight, 1));
    }
    const struct binary *best = NULL;
    vec_each(binary, &profile->binaries)
        if (binary->is_file &&
            map_get(&weights, binary->path, 0) > (best ? map_get(&weights, best->path, 0) : 0))
            best = binary;
    return best;
}

void profile_walk(const struct profile *profile,
                  void (*enter)(void *context, uint32_t node, uint64_t weight, uint64_t samples),
                  void (*leave)(void *context, uint32_t node), void *context)
{
    const struct node *nodes = profile->nodes.at;
    AUTO_FREE struct {
        uint64_t weight, samples;
    } *below = mem_zeroed(profile->nodes.len, sizeof(*below));
    vec_each(entry, &profile->entries) {
        below[entry->node].weight += entry->weight;
        below[entry->node].samples += entry->samples;
    }
    for (size_t node = profile->nodes.len - 1; node; node--) {
        below[nodes[node].parent].weight += below[node].weight;
        below[nodes[node].parent].samples += below[node].samples;
    }
    /* Some nodes are there only because a selected stack borrows from one that has them. */
    for (uint32_t node = nodes[0].first_child, next; node; node = next) {
        if (below[node].samples)
            enter(context, node, below[node].weight, below[node].samples);
        for (next = below[node].samples ? nodes[node].first_child : 0; node && !next;
             node = nodes[node].parent) {
            if (below[node].samples && leave)
                leave(context, node);
            next = nodes[node].next_sibling;
        }
    }
}

void profile_release(struct profile *profile)
{
    selection_release(&profile->selection);
    vec_free(&profile->binaries);
    vec_free(&profile->locations);
    vec_free(&profile->nodes);
    vec_free(&profile->entries);
    intern_free(&profile->binary_numbers);
    map_free(&profile->location_numbers);
    map_free(&profile->tasks_by_comm);
    map_free(&profile->children);
    map_free(&profile->entry_numbers);
}
