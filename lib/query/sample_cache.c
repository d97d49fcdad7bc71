#include "query/sample_cache.h"

#include "base/clock.h"
#include "base/shared_memory.h"
#include "format/schema.h"

enum { BLOCKS = 1 << 14 };
static const int64_t recent_ns = 20 * MINUTE;

/* One second of one event. Two with equal names have equal samples. */
struct block_name {
    struct id_epoch epoch;
    int64_t channel_id, start_ns;
    int64_t revision; /* the latest that touches it */
};

struct block {
    struct block_name name;
    uint64_t position, count;
};

struct sample_cache {
    pthread_mutex_t lock;
    uint64_t capacity, end; /* of the ring. A position is `end` as it was, so it never repeats. */
    struct block blocks[BLOCKS];
    struct stored_sample ring[];
};

struct reading {
    const struct selection *selection;
    struct block_name name;
    VEC(struct stored_sample) samples;
    struct map latest;  /* by stack and task: an index of those, + 1 */
    int64_t *revisions; /* for each second */
    struct sample_cursor cursor;
};

struct sample_cache *sample_cache_new(uint64_t bytes)
{
    struct sample_cache *cache = shared_memory_new(sizeof(*cache) + bytes);
    if (cache)
        cache->capacity = bytes / sizeof(*cache->ring);
    return cache;
}

static bool lock(struct sample_cache *cache)
{
    return shared_memory_lock(&cache->lock, cache->blocks, sizeof(cache->blocks));
}

/* An event's seconds take neighbouring places, so they never displace each other. */
static struct block *place_of(struct sample_cache *cache, const struct block_name *name)
{
    uint64_t first = map_hash(name->epoch.recording_key, name->channel_id);
    return &cache->blocks[(first + name->start_ns / SECOND) % BLOCKS];
}

static bool recall(struct sample_cache *cache, struct reading *reading)
{
    if (!lock(cache))
        return false;
    const struct block *block = place_of(cache, &reading->name);
    bool is_there = memcmp(&block->name, &reading->name, sizeof(block->name)) == 0 &&
                    cache->end - block->position <= cache->capacity;
    if (is_there && block->count) {
        vec_reserve(&reading->samples, block->count);
        reading->samples.len = block->count;
        memcpy(reading->samples.at, &cache->ring[block->position % cache->capacity],
               block->count * sizeof(*cache->ring));
    }
    pthread_mutex_unlock(&cache->lock);
    return is_there;
}

static void keep(struct sample_cache *cache, const struct reading *reading)
{
    size_t count = reading->samples.len;
    if (count >= cache->capacity || !lock(cache))
        return;
    uint64_t room = cache->capacity - cache->end % cache->capacity;
    cache->end += count > room ? room : 0;
    if (count)
        memcpy(&cache->ring[cache->end % cache->capacity], reading->samples.at,
               count * sizeof(*cache->ring));
    *place_of(cache, &reading->name) = (struct block){reading->name, cache->end, count};
    cache->end += count;
    pthread_mutex_unlock(&cache->lock);
}

static int take_sample(void *context, const struct stored_sample *stored)
{
    struct reading *reading = context;
    struct stored_sample sample = *stored;
    size_t number = map_get(&reading->latest, sample.stack_id, sample.task_id);
    struct stored_sample *like = number ? &reading->samples.at[number - 1] : NULL;
    if (like && like->cpu == sample.cpu && like->weight == sample.weight) {
        like->count++;
        return 0;
    }
    vec_add(&reading->samples, sample);
    map_put(&reading->latest, sample.stack_id, sample.task_id, reading->samples.len);
    return 0;
}

static int load(struct reading *reading)
{
    const struct query *query = reading->selection->query;
    const struct block_name *name = &reading->name;
    reading->samples.len = 0;
    if (recall(query->caller->caches.samples, reading))
        return 0;
    map_free(&reading->latest);
    TRY(sample_cursor_each(
        &reading->cursor,
        selection_samples(reading->selection, name->start_ns, name->start_ns + SECOND), take_sample,
        reading));
    keep(query->caller->caches.samples, reading);
    return 0;
}

static int begin(struct reading *reading, int64_t since_ns, int64_t until_ns)
{
    const struct query *query = reading->selection->query;
    struct db_values values = DB_VALUES(db_integer(reading->selection->recording.message.id),
                                        db_integer(since_ns), db_integer(until_ns - 1));
    TRY(selection_find_epoch(reading->selection, &reading->name.epoch));
    reading->revisions = mem_zeroed((until_ns - since_ns) / SECOND, sizeof(*reading->revisions));
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(query->db,
                   "SELECT id, since_ns, until_ns FROM revision WHERE recording_id = ?"
                   " AND until_ns >= ? AND since_ns <= ? ORDER BY id",
                   values, &row, query->error));
    int found;
    while ((found = db_step(row, query->error)) > 0) {
        int64_t first = MAX(sqlite3_column_int64(row, 1), since_ns) - since_ns,
                last = MIN(MAX(sqlite3_column_int64(row, 2), since_ns), until_ns - 1) - since_ns;
        for (int64_t second = first / SECOND; second <= last / SECOND; second++)
            reading->revisions[second] = sqlite3_column_int64(row, 0);
    }
    return found;
}

static void reading_release(struct reading *reading)
{
    vec_free(&reading->samples);
    map_free(&reading->latest);
    free(reading->revisions);
    sample_cursor_release(&reading->cursor);
}

void sample_cache_narrow(const struct selection *selection, int64_t step_ns, int64_t *since_ns,
                         int64_t *until_ns)
{
    const Pmcd__Recording *recording = &selection->recording.message;
    int64_t settled_ns = MAX(selection->recording.updated_ns, 0) - SCHEMA_SETTLING_NS,
            first = MAX(MAX(*since_ns, settled_ns - recent_ns),
                        MAX(MAX(recording->started_ns, recording->expired_ns), 1)),
            last = MIN(*until_ns, settled_ns);
    if (!selection->query->caller->caches.samples || strcmp(recording->state, "running") != 0 ||
        step_ns % SECOND || last <= first || last - first < 2 * SECOND) {
        *since_ns = *until_ns;
        return;
    }
    *since_ns = (first + SECOND - 1) / SECOND * SECOND;
    *until_ns = last / SECOND * SECOND;
}

int sample_cache_read(const struct selection *selection, int64_t since_ns, int64_t until_ns,
                      stored_sample_visitor *visit, void *context)
{
    if (since_ns == until_ns)
        return 0;
    CLEANUP(reading_release)
    struct reading reading = {
        selection, .name.channel_id = selection->channel_id,
        .cursor = {selection->query->db, SAMPLE_TIME, selection->query->error}};
    TRY(begin(&reading, since_ns, until_ns));
    for (int64_t start_ns = since_ns; start_ns < until_ns; start_ns += SECOND) {
        reading.name.start_ns = start_ns;
        reading.name.revision = reading.revisions[(start_ns - since_ns) / SECOND];
        TRY(load(&reading));
        vec_each(sample, &reading.samples)
            TRY(visit(context, sample));
    }
    return 0;
}
