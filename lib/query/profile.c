#include "query/profile.h"

#include "base/name.h"
#include "query/filling.h"
#include "query/frames.h"
#include "query/narrowing.h"
#include "query/wait_time.h"

enum { ENTRIES_PER_CHECK = 64, RECENT_ENTRIES = 98000 /* just short of where a map doubles */ };

void profile_begin(struct profile *profile, unsigned detail)
{
    profile->detail = detail;
    pmcd__summary__init(&profile->summary);
    vec_add(&profile->nodes, {0});
}

int profile_choose_step(struct profile *profile)
{
    return profile->usual_steps
               ? selection_step(&profile->selection, profile->usual_steps, &profile->step_ns)
               : 0;
}

uint32_t profile_add_binary(struct profile *profile, const struct binary *binary)
{
    const int64_t key[] = {binary->path,      binary->build_id,
                           binary->size,      binary->mtime_ns,
                           binary->is_kernel, binary->is_source ? binary->language : 0};
    uint32_t number = intern_bytes(&profile->binary_numbers, key, sizeof(key));
    if (number > profile->binaries.len)
        vec_add(&profile->binaries, *binary);
    /* A file is known to be an interpreter only from some time on. */
    if (binary->language)
        profile->binaries.at[number - 1].language = binary->language;
    return number - 1;
}

static bool is_same_place(const struct location *a, const struct location *b)
{
    return a->source == b->source && a->line == b->line && a->start_line == b->start_line &&
           a->binary == b->binary && a->address == b->address && a->in_kernel == b->in_kernel &&
           a->is_inlined == b->is_inlined && a->language == b->language &&
           a->is_runtime == b->is_runtime;
}

uint32_t profile_add_location(struct profile *profile, struct location location)
{
    if (!(profile->detail & PROFILE_LINES))
        location.source = location.line = location.start_line = 0;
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

uint32_t profile_add_named(struct profile *profile, struct location location)
{
    location.binary = profile_add_binary(
        profile, &(struct binary){location.module, location.module, .is_kernel = location.in_kernel,
                                  .is_source = location.language, .language = location.language});
    return profile_add_location(profile, location);
}

/* Most nodes have one child, so only the others take room in the map. */
uint32_t profile_find_child(const struct profile *profile, uint32_t parent, uint32_t location)
{
    uint32_t first = profile->nodes.at[parent].first_child;
    return !first || profile->nodes.at[parent].first_location == location
               ? first
               : map_get(&profile->children, parent, location);
}

uint32_t profile_add_child(struct profile *profile, uint32_t parent, uint32_t location)
{
    uint32_t first = profile->nodes.at[parent].first_child,
             child = profile_find_child(profile, parent, location);
    if (child)
        return child;
    uint32_t second = first ? profile->nodes.at[first].next_sibling : 0;
    child = profile->nodes.len;
    vec_add(&profile->nodes, {parent, location, .next_sibling = second});
    *(first ? &profile->nodes.at[first].next_sibling : &profile->nodes.at[parent].first_child) =
        child;
    if (first)
        map_put(&profile->children, parent, location, child);
    else
        profile->nodes.at[parent].first_location = location;
    return child;
}

uint32_t profile_add_stand_in(struct profile *profile, uint32_t parent, const char *text)
{
    uint32_t name = intern_text(&profile->selection.texts, text);
    struct location location = {name, name};
    location.binary = profile_add_binary(profile, &(struct binary){name, name});
    return profile_add_child(profile, parent, profile_add_location(profile, location));
}

struct node *profile_take_nodes(struct profile *profile)
{
    struct node *old = TAKE(profile->nodes.at);
    profile->nodes.len = profile->nodes.cap = 0;
    vec_add(&profile->nodes, {0});
    return old;
}

struct entry *profile_take_entries(struct profile *profile)
{
    vec_each(entry, &profile->entries)
        profile->nodes.at[entry->node].first_entry = 0;
    map_free(&profile->entry_numbers);
    profile->entries.len = profile->entries.cap = 0;
    return TAKE(profile->entries.at);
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
        return query_refuse_memory(selection->query, "the profile needs more than");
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

/* The first task that has all of this one's names. */
static uint32_t find_like(struct profile *profile, uint32_t index)
{
    struct selected_task *task = &profile->selection.tasks.at[index];
    if (task->like)
        return task->like - 1;
    const struct selected_process *process = &profile->selection.processes.at[task->process];
    const uint32_t facts[] = {task->comm,    task->cgroup, task->identity.of[IDENTITY_CONTAINER],
                              process->comm, process->exe, process->script,
                              process->host};
    uint32_t number = intern_bytes(&profile->task_facts, facts, sizeof(facts));
    if (number > profile->tasks_by_facts.len)
        vec_add(&profile->tasks_by_facts, index);
    task->like = profile->tasks_by_facts.at[number - 1] + 1;
    return task->like - 1;
}

uint32_t profile_task(struct profile *profile, uint32_t task)
{
    if (!(profile->detail & PROFILE_TASKS))
        return 0;
    if (!(profile->detail & PROFILE_ONLY_SOME))
        return task;
    if ((profile->detail & PROFILE_ONLY_SOME) != PROFILE_ONLY_COMMS)
        return find_like(profile, task);
    uint32_t comm = profile->selection.tasks.at[task].comm,
             number = map_get(&profile->tasks_by_comm, comm, 0);
    if (!number)
        map_put(&profile->tasks_by_comm, comm, 0, number = task + 1);
    return number - 1;
}

/* For steps that come in any order. A selection has too few for their numbers to wrap around. */
static int add_unordered(struct profile *profile, const struct entry *entry)
{
    uint64_t place = (uint64_t)(entry->time_ns / profile->step_ns) << 32 | entry->node;
    size_t number = map_get(&profile->entry_numbers, place, key_of(entry));
    if (number) {
        profile->entries.at[number - 1].samples += entry->samples;
        profile->entries.at[number - 1].weight += entry->weight;
        return 0;
    }
    vec_add(&profile->entries, *entry);
    if (profile->step_ns > 1)
        map_put(&profile->entry_numbers, place, key_of(entry), profile->entries.len);
    return profile->entries.len % ENTRIES_PER_CHECK ? 0 : check_memory(profile);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->time_ns, ((const struct entry *)b)->time_ns);
}

static void put_in_order(struct profile *profile)
{
    vec_sort(&profile->entries, compare_times);
    /* Waits that were cut at the window's end share a time, which two stored samples may not. */
    struct entry *entries = profile->entries.at;
    for (size_t i = profile->entries.len; profile->step_ns == 1 && i > 1; i--)
        entries[i - 2].time_ns = MIN(entries[i - 2].time_ns, entries[i - 1].time_ns - 1);
}

int profile_add(struct profile *profile, struct entry entry)
{
    entry.task = profile_task(profile, entry.task);
    entry.cpu = profile->detail & PROFILE_CPUS ? entry.cpu : 0;
    profile->squared_weights +=
        (double)entry.weight * (double)entry.weight / (double)MAX(entry.samples, 1);
    entry.time_ns = step_of(profile, entry.time_ns);
    if (profile->step_ns && profile->is_unordered)
        return add_unordered(profile, &entry);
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
    if (profile->detail & PROFILE_MAY_REPEAT && profile->entry_numbers.count == RECENT_ENTRIES)
        map_clear(&profile->entry_numbers);
    if (is_first)
        *first = profile->entries.len;
    else
        map_put(&profile->entry_numbers, entry.node, key_of(&entry), profile->entries.len);
    return profile->entries.len % ENTRIES_PER_CHECK ? 0 : check_memory(profile);
}

void profile_add_loss(struct profile *profile, uint32_t reason, uint32_t unit, uint64_t count)
{
    if (strcmp(profile_text(profile, unit), "samples") == 0) {
        profile->summary.lost += count;
        profile->summary.loss_reason = (char *)profile_text(profile, reason);
        return;
    }
    Pmcd__Loss *loss = NEW(Pmcd__Loss);
    pmcd__loss__init(loss);
    loss->reason = (char *)profile_text(profile, reason);
    loss->unit = (char *)profile_text(profile, unit);
    loss->count = count;
    vec_add(&profile->other_losses, loss);
    WIRE_LEND(profile->summary, other_losses, profile->other_losses);
}

static bool divides_weights(const struct profile *profile, uint64_t period)
{
    vec_each(entry, &profile->entries)
        if (!period || entry->weight % period || entry->weight / period < entry->samples)
            return false;
    return true;
}

/* A sample that a late timer took weighs several periods, which still makes a whole count. */
static uint64_t find_period(const struct profile *profile)
{
    if (!profile->entries.len || wait_time_applies(&profile->selection))
        return 0;
    if (divides_weights(profile, profile->selection.period))
        return profile->selection.period;
    uint64_t least = UINT64_MAX;
    vec_each(entry, &profile->entries)
        least = MIN(least, entry->weight / MAX(entry->samples, 1));
    return divides_weights(profile, least) ? least : 0;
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
        summary->truncated_weight += entry->cut ? entry->weight : 0;
        profile->cut_weights[entry->cut] += entry->cut ? entry->weight : 0;
    }
    summary->too_deep_weight = profile->cut_weights[CUT_STACK_COPY];
    summary->cut_weights = profile->cut_weights;
    summary->n_cut_weights = CUT_KINDS;
    summary->period = find_period(profile);
}

static int fill(struct profile *profile, const struct query *query, const Pmcd__Filter *filter,
                unsigned detail)
{
    if ((detail & PROFILE_NEEDS_FLEET) && !query->caller->fill_profile)
        return fail(query->error, EINVAL,
                    "this is a single host" CURE "--by host goes with --clickhouse");
    if (narrowing_is_asked(filter))
        detail &= ~PROFILE_ONLY_LEAVES;
    if (filter && filter->focus.len) {
        detail |= PROFILE_STACKS;
        profile->focus = profile->focus.len ? profile->focus : filter->focus;
    }
    profile_begin(profile, detail);
    TRY((query->caller->fill_profile ?: filling_fill_profile)(profile, query, filter));
    map_free(&profile->children);
    map_free(&profile->entry_numbers);
    if (profile->step_ns && profile->is_unordered)
        put_in_order(profile);
    frames_list_languages(profile);
    return 0;
}

/* Returns as narrowing_apply does. */
static int finish(struct profile *profile, const Pmcd__Filter *filter, Pmcd__Filter__Frames frames,
                  bool must_have_focus)
{
    frames_apply(profile, frames);
    int has_focus =
        profile->detail & PROFILE_STACKS ? narrowing_apply(profile, filter, must_have_focus) : 0;
    summarize(profile);
    return has_focus;
}

int profile_load(struct profile *profile, const struct query *query, const Pmcd__Filter *filter,
                 unsigned detail)
{
    TRY(fill(profile, query, filter, detail));
    TRY(finish(profile, filter, frames_choose(profile, NULL), true));
    return 0;
}

int profile_send_summary(struct profile *profile)
{
    selection_end_reading(&profile->selection);
    return query_send(profile->selection.query, WIRE_REPLY(SUMMARY, summary, &profile->summary));
}

int profile_load_pair(struct profile *profile, struct profile *base, const struct query *query,
                      const Pmcd__Filter *filter, const Pmcd__Filter *base_filter, unsigned detail)
{
    base->own_query = *query;
    base->own_query.db = query->caller->base_db ?: query->db;
    TRY(fill(base, &base->own_query, base_filter, detail));
    base->selection.field = filter ? filter->field : NULL;
    selection_end_reading(&base->selection);
    TRY(fill(profile, query, filter, detail));
    selection_end_reading(&profile->selection);
    Pmcd__Filter__Frames frames = frames_choose(profile, base);
    bool base_has_focus = finish(base, base_filter, frames, false);
    TRY(finish(profile, filter, frames, !base_has_focus));
    return query_send(query, WIRE_REPLY(BASE_SUMMARY, base_summary, &base->summary));
}

char *profile_full_name(const struct profile *profile, const struct location *location)
{
    return name_with_file(profile_text(profile, location->function),
                          profile_text(profile, location->module),
                          language_name(location->language), SIZE_MAX);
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
    vec_each(loss, &profile->other_losses)
        free(*loss);
    vec_free(&profile->other_losses);
    vec_each(burst, &profile->bursts)
        free(*burst);
    vec_free(&profile->bursts);
    intern_free(&profile->task_facts);
    vec_free(&profile->tasks_by_facts);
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
