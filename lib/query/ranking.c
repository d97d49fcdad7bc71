#include "query/ranking.h"

#include <stdio.h>

#include "base/buffer.h"
#include "query/marks.h"

struct ranking {
    struct profile *profile;
    Pmcd__Report__By by;
    rank_list *ranks;
    struct map numbers;
    uint32_t *by_location; /* an index + 1 */
    uint32_t *by_entry;    /* may be NULL */
};

static struct rank *find_rank(struct ranking *ranking, uint64_t a, uint64_t b, struct rank blank)
{
    size_t number = map_get(&ranking->numbers, a, b);
    if (number)
        return &ranking->ranks->at[number - 1];
    blank.number = ranking->ranks->len;
    vec_add(ranking->ranks, blank);
    map_put(&ranking->numbers, a, b, ranking->ranks->len);
    return vec_last(ranking->ranks);
}

static const char *text_or_null(const struct ranking *ranking, uint32_t number)
{
    return profile_text_or_null(ranking->profile, number);
}

/* Code without lines has one row for each function. */
static struct rank *rank_of_line(struct ranking *ranking, const struct location *location)
{
    uint64_t code = (uint64_t)location->function << 32 | location->module,
             line = (uint64_t)location->source << 32 | location->line;
    struct rank *rank = find_rank(ranking, code, line,
                                  (struct rank){text_or_null(ranking, location->function),
                                                text_or_null(ranking, location->module)});
    if (!rank->location && location->source) {
        AUTO_FREE char *name =
            mem_printf("%s:%u", text_or_null(ranking, location->source), location->line);
        rank->name = text_or_null(ranking, intern_text(&ranking->profile->selection.texts, name));
    }
    rank->location = location;
    return rank;
}

static struct rank *rank_of_code(struct ranking *ranking, const struct location *location)
{
    if (ranking->profile->detail & PROFILE_ADDRESSES)
        return find_rank(
            ranking, (uintptr_t)location, 0,
            (struct rank){text_or_null(ranking, location->function), .location = location});
    if (ranking->by == PMCD__REPORT__BY__LINE)
        return rank_of_line(ranking, location);
    uint32_t name = ranking->by == PMCD__REPORT__BY__MODULE ? location->module : location->function;
    return find_rank(ranking, name, location->module,
                     (struct rank){text_or_null(ranking, name),
                                   text_or_null(ranking, location->module), .location = location});
}

static struct rank *rank_of_cpu(struct ranking *ranking, const struct entry *entry)
{
    char number[16];
    snprintf(number, sizeof(number), "%u", entry->cpu);
    uint32_t name = intern_text(&ranking->profile->selection.texts, number);
    return find_rank(ranking, entry->cpu, 0, (struct rank){text_or_null(ranking, name)});
}

static struct rank *rank_of_task(struct ranking *ranking, const struct entry *entry)
{
    struct selection *selection = &ranking->profile->selection;
    const struct selected_task *task = &selection->tasks.at[entry->task];
    const struct selected_process *process = &selection->processes.at[task->process];
    const char *exe = text_or_null(ranking, process->exe),
               *comm = text_or_null(ranking, task->comm),
               *host = text_or_null(ranking, process->host);
    switch (ranking->by) {
    case PMCD__REPORT__BY__PROCESS:
        return find_rank(
            ranking, process->id, 0,
            (struct rank){text_or_null(ranking, process->comm), exe, process->pid, .host = host});
    case PMCD__REPORT__BY__THREAD:
        return find_rank(ranking, task->thread_id, task->comm,
                         (struct rank){comm, exe, process->pid, task->tid, .host = host});
    case PMCD__REPORT__BY__HOST:
        return find_rank(ranking, process->host, 0, (struct rank){host});
    case PMCD__REPORT__BY__COMM:
        return find_rank(ranking, task->comm, 0, (struct rank){comm});
    case PMCD__REPORT__BY__CGROUP:
        return find_rank(ranking, task->cgroup, 0,
                         (struct rank){text_or_null(ranking, task->cgroup)});
    default: {
        uint32_t name = task->identity.of[ranking->by - PMCD__REPORT__BY__EXE];
        return find_rank(ranking, name, 0, (struct rank){text_or_null(ranking, name) ?: "[none]"});
    }
    }
}

static struct rank *rank_of_time(struct ranking *ranking, const struct entry *entry)
{
    struct rank *rank =
        find_rank(ranking, entry->time_ns, 0, (struct rank){.time_ns = entry->time_ns});
    rank->name =
        rank->name
            ?: intern_keep(&ranking->profile->selection.texts, units_time(entry->time_ns).text);
    return rank;
}

static struct rank *rank_of_mark(struct ranking *ranking, const struct entry *entry)
{
    uint32_t name = (ranking->by == PMCD__REPORT__BY__SYSCALL ? marks_system_call : marks_field)(
        ranking->profile, entry->first_node ?: entry->node);
    return find_rank(ranking, name, 0, (struct rank){text_or_null(ranking, name) ?: "[none]"});
}

/* A tracepoint's fields are no function of its own. */
static uint32_t leaf_of(const struct profile *profile, const struct entry *entry)
{
    uint32_t parent = profile->nodes.at[entry->node].parent;
    return parent && marks_find(profile, entry->node, SCHEMA_MARK_OF_FIELDS) ? parent : entry->node;
}

/* For any key but those of code. */
static struct rank *rank_of_entry(struct ranking *ranking, const struct entry *entry)
{
    if (ranking->by == PMCD__REPORT__BY__SYSCALL || ranking->by == PMCD__REPORT__BY__FIELD)
        return rank_of_mark(ranking, entry);
    return ranking->by == PMCD__REPORT__BY__CPU    ? rank_of_cpu(ranking, entry)
           : ranking->by == PMCD__REPORT__BY__TIME ? rank_of_time(ranking, entry)
                                                   : rank_of_task(ranking, entry);
}

static void add_self(struct ranking *ranking, struct rank *rank, const struct entry *entry)
{
    rank->self += entry->weight;
    rank->samples += entry->samples;
    if (ranking->by_entry)
        ranking->by_entry[entry - ranking->profile->entries.at] = rank->number;
}

static void add_tasks(struct ranking *ranking)
{
    vec_each(entry, &ranking->profile->entries) {
        struct rank *rank = rank_of_entry(ranking, entry);
        add_self(ranking, rank, entry);
        rank->total = rank->self;
    }
}

static struct rank *rank_of_node(struct ranking *ranking, uint32_t node)
{
    uint32_t location = ranking->profile->nodes.at[node].location,
             *number = &ranking->by_location[location];
    if (!*number) {
        const struct rank *rank = rank_of_code(ranking, &ranking->profile->locations.at[location]);
        *number = rank - ranking->ranks->at + 1;
    }
    return &ranking->ranks->at[*number - 1];
}

static void enter(void *context, uint32_t node, uint64_t weight, uint64_t samples)
{
    (void)samples;
    struct rank *rank = rank_of_node(context, node);
    rank->total += rank->depth++ ? 0 : weight;
}

static void leave(void *context, uint32_t node)
{
    rank_of_node(context, node)->depth--;
}

static void add_code(struct ranking *ranking)
{
    AUTO_FREE uint32_t *numbers = ranking->by_location =
        mem_zeroed(ranking->profile->locations.len, sizeof(*numbers));
    vec_each(entry, &ranking->profile->entries) {
        entry->node = leaf_of(ranking->profile, entry);
        add_self(ranking, rank_of_node(ranking, entry->node), entry);
    }
    profile_walk(ranking->profile, enter, leave, ranking);
}

/* Several keys at once. Each has a ranking of its own, in which nothing is added up. */
struct combination {
    struct ranking *whole;
    size_t count;
    bool only_self;
    struct ranking parts[GROUPING_MOST_KEYS];
    rank_list lists[GROUPING_MOST_KEYS];
    uint32_t chosen[GROUPING_MOST_KEYS]; /* a rank of each part */
    struct intern groups;                /* those, but for the code's */
};

static struct rank *rank_of_chosen(struct combination *keys, uint32_t group, uint32_t code)
{
    struct rank *rank = find_rank(keys->whole, group, code, (struct rank){0});
    if (rank->name)
        return rank;
    AUTO_BUFFER name = {0};
    for (size_t i = 0; i < keys->count; i++) {
        const struct rank *part = &keys->lists[i].at[keys->chosen[i]];
        buffer_printf(&name, "%s%s", i ? " / " : "", part->name ?: "[unknown]");
        rank->keys[i] = part->name;
        rank->module = part->location ? part->module : rank->module;
        rank->location = part->location ?: rank->location;
        rank->pid = part->pid ?: rank->pid;
        rank->tid = part->tid ?: rank->tid;
        rank->host = part->host ?: rank->host;
        rank->time_ns = part->time_ns ?: rank->time_ns;
    }
    rank->name = intern_keep(&keys->whole->profile->selection.texts, buffer_text(&name));
    return rank;
}

static void add_to_combination(struct combination *keys, const struct entry *entry)
{
    const struct profile *profile = keys->whole->profile;
    size_t code = keys->count;
    for (size_t i = 0; i < keys->count; i++) {
        code = keys->parts[i].by_location ? i : code;
        keys->chosen[i] = code == i ? 0 : rank_of_entry(&keys->parts[i], entry)->number;
    }
    uint32_t group = intern_bytes(&keys->groups, keys->chosen, sizeof(keys->chosen));
    uint32_t node = code < keys->count ? leaf_of(profile, entry) : 0,
             visit = entry - profile->entries.at + 1;
    for (bool is_leaf = true; is_leaf || (node && !keys->only_self);
         node = profile->nodes.at[node].parent, is_leaf = false) {
        uint32_t number = 0;
        if (code < keys->count)
            number = keys->chosen[code] = rank_of_node(&keys->parts[code], node)->number;
        struct rank *rank = rank_of_chosen(keys, group, number);
        if (is_leaf)
            add_self(keys->whole, rank, entry);
        rank->total += rank->depth == visit ? 0 : entry->weight;
        rank->depth = visit;
    }
}

static int add_combinations(struct ranking *whole, const struct grouping *grouping)
{
    struct profile *profile = whole->profile;
    struct combination keys = {whole, grouping->count, grouping->only_self};
    for (size_t i = 0; i < keys.count; i++) {
        keys.parts[i] = (struct ranking){profile, grouping->keys[i], &keys.lists[i]};
        if (grouping_key_is_code(grouping->keys[i]))
            keys.parts[i].by_location = mem_zeroed(profile->locations.len, sizeof(uint32_t));
    }
    int result = 0;
    for (size_t i = 0; i < profile->entries.len && result == 0; i++) {
        add_to_combination(&keys, &profile->entries.at[i]);
        result =
            query_check_view(profile->selection.query, whole->ranks->len * sizeof(struct rank) +
                                                           profile->selection.texts.bytes);
    }
    for (size_t i = 0; i < keys.count; i++) {
        map_free(&keys.parts[i].numbers);
        free(keys.parts[i].by_location);
        vec_free(&keys.lists[i]);
    }
    intern_free(&keys.groups);
    return result;
}

static int compare_ranks(const void *a, const void *b)
{
    const struct rank *first = a, *second = b;
    int order = COMPARE(first->time_ns, second->time_ns) ?: COMPARE(second->self, first->self) ?: COMPARE(second->total, first->total);
    return order ?: strcmp(first->name ?: "", second->name ?: "") ?: COMPARE(first->pid, second->pid);
}

unsigned ranking_detail(const struct grouping *grouping)
{
    static const unsigned details[] = {
        [PMCD__REPORT__BY__FUNCTION] = PROFILE_STACKS,
        [PMCD__REPORT__BY__MODULE] = PROFILE_STACKS,
        [PMCD__REPORT__BY__PROCESS] = PROFILE_TASKS,
        [PMCD__REPORT__BY__THREAD] = PROFILE_TASKS,
        [PMCD__REPORT__BY__CPU] = PROFILE_CPUS,
        [PMCD__REPORT__BY__CGROUP] = PROFILE_TASKS | PROFILE_ONLY_CGROUPS,
        [PMCD__REPORT__BY__COMM] = PROFILE_TASKS | PROFILE_ONLY_COMMS,
        [PMCD__REPORT__BY__LINE] = PROFILE_STACKS | PROFILE_LINES,
        [PMCD__REPORT__BY__HOST] = PROFILE_TASKS | PROFILE_ONLY_HOSTS | PROFILE_NEEDS_FLEET,
        [PMCD__REPORT__BY__EXE... PMCD__REPORT__BY__CONTAINER] =
            PROFILE_TASKS | PROFILE_ONLY_IDENTITIES,
        [PMCD__REPORT__BY__TIME] = 0,
        [PMCD__REPORT__BY__SYSCALL] = PROFILE_STACKS,
        [PMCD__REPORT__BY__FIELD] = PROFILE_STACKS,
    };
    unsigned detail = 0;
    for (size_t i = 0; i < grouping->count; i++)
        detail |= details[grouping->keys[i]];
    return grouping_has_pid(grouping) ? detail & ~PROFILE_ONLY_SOME : detail;
}

int ranking_make(struct profile *profile, const struct grouping *grouping, rank_list *ranks,
                 uint32_t *by_entry)
{
    struct ranking ranking = {profile, grouping->keys[0], ranks};
    ranking.by_entry = by_entry;
    int result = 0;
    if (grouping->count > 1)
        result = add_combinations(&ranking, grouping);
    else if (profile->entries.len)
        (grouping_has_code(grouping) ? add_code : add_tasks)(&ranking);
    map_free(&ranking.numbers);
    vec_sort(ranks, compare_ranks);
    return result;
}
