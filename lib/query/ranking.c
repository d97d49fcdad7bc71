#include "query/ranking.h"

#include <stdio.h>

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
    default:
        return find_rank(ranking, task->cgroup, 0,
                         (struct rank){text_or_null(ranking, task->cgroup)});
    }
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
        struct rank *rank = ranking->by == PMCD__REPORT__BY__CPU ? rank_of_cpu(ranking, entry)
                                                                 : rank_of_task(ranking, entry);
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
    vec_each(entry, &ranking->profile->entries)
        add_self(ranking, rank_of_node(ranking, entry->node), entry);
    profile_walk(ranking->profile, enter, leave, ranking);
}

static int compare_ranks(const void *a, const void *b)
{
    const struct rank *first = a, *second = b;
    int order = COMPARE(second->self, first->self) ?: COMPARE(second->total, first->total);
    return order ?: strcmp(first->name ?: "", second->name ?: "") ?: COMPARE(first->pid, second->pid);
}

int ranking_detail(Pmcd__Report__By by, struct error *error)
{
    static const int details[] = {
        [PMCD__REPORT__BY__FUNCTION] = PROFILE_STACKS,
        [PMCD__REPORT__BY__MODULE] = PROFILE_STACKS,
        [PMCD__REPORT__BY__PROCESS] = PROFILE_TASKS,
        [PMCD__REPORT__BY__THREAD] = PROFILE_TASKS,
        [PMCD__REPORT__BY__CPU] = PROFILE_CPUS,
        [PMCD__REPORT__BY__CGROUP] = PROFILE_TASKS | PROFILE_ONLY_CGROUPS,
        [PMCD__REPORT__BY__COMM] = PROFILE_TASKS | PROFILE_ONLY_COMMS,
        [PMCD__REPORT__BY__LINE] = PROFILE_STACKS | PROFILE_LINES,
        [PMCD__REPORT__BY__HOST] = PROFILE_TASKS | PROFILE_ONLY_HOSTS,
    };
    return (unsigned)by < LENGTH(details)
               ? details[by]
               : fail(error, ENOTSUP, "this version cannot report by that" CURE "upgrade it");
}

static void make(struct ranking ranking)
{
    if (ranking.profile->entries.len)
        (ranking.profile->detail & PROFILE_STACKS ? add_code : add_tasks)(&ranking);
    map_free(&ranking.numbers);
    vec_sort(ranking.ranks, compare_ranks);
}

void ranking_make(struct profile *profile, Pmcd__Report__By by, rank_list *ranks)
{
    make((struct ranking){profile, by, ranks});
}

uint32_t *ranking_assign(struct profile *profile, Pmcd__Report__By by, rank_list *ranks)
{
    uint32_t *by_entry = mem_zeroed(profile->entries.len, sizeof(*by_entry));
    make((struct ranking){profile, by, ranks, .by_entry = by_entry});
    return by_entry;
}
