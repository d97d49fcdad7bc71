#include "query/parts.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"
#include "format/open.h"

enum { MOST_PARTS = 3, LEAST_SAMPLES = 400000 /* in a part, to be worth its thread */ };

struct part {
    int64_t since_ns, until_ns;
    parts_reader *read;
    struct query_caller caller;
    struct query query;
    struct error error;
    struct profile profile;
    pthread_t thread;
    bool has_thread, is_read;
};

static size_t count_parts(const struct profile *profile, int64_t since_ns, int64_t until_ns)
{
    const Pmcd__Recording *recording = &profile->selection.recording.message;
    double began = (double)MAX(recording->started_ns, recording->expired_ns),
           ended = (double)(recording->stopped_ns ?: profile->selection.recording.updated_ns),
           share = ((double)until_ns - (double)since_ns) / MAX(ended - began, 1),
           worth = MIN(share, 1) * (double)recording->samples / LEAST_SAMPLES;
    cpu_set_t cpus;
    /* Where each sample is kept, putting the parts together would cost what they save. */
    if (profile->step_ns == 1 || worth < 2 || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return 1;
    return (size_t)MIN(worth, MIN(CPU_COUNT(&cpus), MOST_PARTS));
}

static void *read_part(void *argument)
{
    struct part *part = argument;
    part->is_read = part->read(&part->profile, part->since_ns, part->until_ns) == 0;
    selection_end_reading(&part->profile.selection);
    return NULL;
}

/* If anything is amiss, the part is left for the caller's thread to read, and to fail on. */
static void start(struct part *part, const struct profile *whole, const Pmcd__Filter *filter,
                  size_t count)
{
    const struct query *query = whole->selection.query;
    const Pmcd__Recording *recording = &whole->selection.recording.message,
                          *seen = &part->profile.selection.recording.message;
    part->caller = *query->caller;
    part->caller.memory_bytes /= count;
    part->query = (struct query){NULL, &part->caller, NULL, &part->error};
    part->profile = (struct profile){.step_ns = whole->step_ns, .detail = whole->detail};
    vec_add(&part->profile.nodes, {0});
    if (format_open_reader(sqlite3_db_filename(query->db, "main"), &part->query.db, &part->error) <
        0)
        return;
    query_watch(part->query.db, &part->caller);
    /* Connections cannot share a transaction, but can tell whether samples came or went since. */
    if (selection_open(&part->profile.selection, &part->query, filter) < 0 ||
        seen->id != recording->id || seen->started_ns != recording->started_ns ||
        seen->samples != recording->samples || seen->expired_ns != recording->expired_ns)
        return;
    part->has_thread = thread_start(&part->thread, "pmcd-part", read_part, part, &part->error) == 0;
}

/* For each of the part's locations, its index in the whole. */
static uint32_t *merge_locations(struct profile *whole, const struct profile *part)
{
    const struct intern *from = &part->selection.texts;
    AUTO_FREE uint32_t *texts = mem_zeroed(from->items.len + 1, sizeof(*texts)),
                       *binaries = mem_zeroed(part->binaries.len + 1, sizeof(*binaries));
    for (size_t number = 1; number <= from->items.len; number++)
        texts[number] = intern_text(&whole->selection.texts, intern_get(from, number));
    for (size_t i = 0; i < part->binaries.len; i++) {
        struct binary binary = part->binaries.at[i];
        binary.name = texts[binary.name];
        binary.path = texts[binary.path];
        binary.build_id = texts[binary.build_id];
        binaries[i] = profile_add_binary(whole, &binary);
    }
    uint32_t *locations = mem_zeroed(part->locations.len + 1, sizeof(*locations));
    for (size_t i = 0; i < part->locations.len; i++) {
        struct location location = part->locations.at[i];
        location.function = texts[location.function];
        location.module = texts[location.module];
        location.source = texts[location.source];
        location.binary = binaries[location.binary];
        locations[i] = profile_add_location(whole, location);
    }
    return locations;
}

/* So that a large part's entries are not in memory twice. */
static void drop_pages_before(const struct profile *part, const struct entry *entry)
{
    enum { AT_ONCE = 1 << 16 };
    size_t done = entry - part->entries.at, page = sysconf(_SC_PAGESIZE);
    if (!done || done % AT_ONCE)
        return;
    uintptr_t start = roundup((uintptr_t)(entry - AT_ONCE), page);
    madvise((void *)start, ((uintptr_t)entry - start) / page * page, MADV_DONTNEED);
}

static int merge(struct profile *whole, const struct profile *part)
{
    AUTO_FREE uint32_t *locations = merge_locations(whole, part),
                       *nodes = mem_zeroed(part->nodes.len, sizeof(*nodes));
    for (size_t i = 1; i < part->nodes.len; i++)
        nodes[i] = profile_add_child(whole, nodes[part->nodes.at[i].parent],
                                     locations[part->nodes.at[i].location]);
    double squared_weights = whole->squared_weights + part->squared_weights;
    vec_each(each, &part->entries) {
        struct entry entry = *each;
        int task = whole->detail & PROFILE_TASKS
                       ? selection_task(&whole->selection, part->selection.tasks.at[entry.task].id)
                       : 0;
        TRY(task);
        entry.task = task;
        entry.node = nodes[entry.node];
        TRY(profile_add(whole, entry));
        drop_pages_before(part, each);
    }
    whole->squared_weights = squared_weights;
    return 0;
}

int parts_read(struct profile *profile, const Pmcd__Filter *filter, parts_reader *read)
{
    const struct selection *selection = &profile->selection;
    int64_t since_ns, until_ns;
    selection_span(selection, &since_ns, &until_ns);
    size_t count = count_parts(profile, since_ns, until_ns);
    AUTO_FREE struct part *parts = mem_zeroed(count, sizeof(*parts));
    uint64_t length = ((uint64_t)until_ns - since_ns) / count;
    for (size_t i = 0; i < count; i++) {
        parts[i].read = read;
        /* If the clock was set, samples can lie outside the recording's span. */
        parts[i].since_ns = i ? parts[i - 1].until_ns : selection->since_ns;
        parts[i].until_ns =
            i + 1 < count ? (int64_t)(since_ns + (i + 1) * length) : selection->until_ns;
        if (i)
            start(&parts[i], profile, filter, count);
    }
    int result = 0;
    for (struct part *part = parts; part < parts + count; part++) {
        if (part->has_thread)
            pthread_join(part->thread, NULL);
        if (result == 0)
            result = part->is_read ? merge(profile, &part->profile)
                                   : read(profile, part->since_ns, part->until_ns);
        profile_release(&part->profile);
        sqlite3_close_v2(part->query.db);
    }
    return result;
}
