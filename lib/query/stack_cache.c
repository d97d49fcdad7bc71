#include "query/stack_cache.h"

#include "base/shared_memory.h"
#include "db/scan.h"

enum { TREES = 2, SEGMENTS = 2, FEW_STACKS = 256 };

struct id_range {
    int64_t first;
    uint64_t count;
};

/* The state of a recording that a tree was made from. */
struct tree_name {
    struct {
        struct id_epoch epoch;
        int64_t revision;
        int64_t expired_ns; /* names expire after their samples */
    } recording;
    int64_t updated_ns;
    struct id_range ids[SEGMENTS]; /* of the latest segments, the newest first */
};

/* A commit may name a young frame anew without a revision, which changes the sum. */
struct frames_sum {
    int64_t settled_id, last_id; /* those after the first, and up to the second, are in it */
    uint64_t sum;
    int64_t next_settled_id, next_seen_ns; /* an earlier `last_id`, and its commit */
};

struct tree_node {
    uint32_t parent, function;
};

/* Its bytes are the functions, the nodes, and then an end for each id. */
struct tree {
    struct tree_name name;
    struct frames_sum frames;
    uint64_t functions, nodes, ends;
};

struct stack_cache {
    pthread_mutex_t lock;
    uint64_t room; /* for each tree */
    struct tree trees[TREES];
    char bytes[];
};

/* An end is 1 + node * CUT_KINDS + cut, or 0 for a stack that was not met. */
struct known_stacks {
    struct profile *profile;
    function_finder *find;
    void *context;
    struct tree_name name;
    size_t ids, decoded;
    uint32_t *ends;
    VEC(struct function_ids) functions; /* by location */

    struct {
        struct tree tree;
        struct function_ids *functions; /* the start of a copy of its bytes; NULL if none */
        const struct tree_node *nodes;
        const uint32_t *ends;
        uint32_t *own_nodes, *own_locations; /* the latter + 1 */
    } cached;
    VEC(uint32_t) path;
};

struct stack_cache *stack_cache_new(uint64_t bytes)
{
    struct stack_cache *cache = shared_memory_new(sizeof(*cache) + bytes);
    if (cache)
        cache->room = bytes / TREES;
    return cache;
}

static struct stack_cache *cache_of(const struct profile *profile)
{
    return profile->selection.query->caller->caches.stacks;
}

static size_t size_of(const struct tree *tree)
{
    return tree->functions * sizeof(struct function_ids) + tree->nodes * sizeof(struct tree_node) +
           tree->ends * sizeof(uint32_t);
}

/* Returns the recording's place, or NULL. */
static struct tree *lock(const struct known_stacks *known, char **bytes)
{
    struct stack_cache *cache = cache_of(known->profile);
    size_t place = (uint64_t)known->profile->selection.recording.message.id % TREES;
    *bytes = cache->bytes + place * cache->room;
    return shared_memory_lock(&cache->lock, cache->trees, sizeof(cache->trees))
               ? &cache->trees[place]
               : NULL;
}

static int add_to_sum(void *context, sqlite3_value **columns)
{
    struct frames_sum *frames = context;
    frames->last_id = sqlite3_value_int64(columns[0]);
    frames->sum += map_hash(map_hash(frames->last_id, sqlite3_value_int64(columns[1])) ^
                                sqlite3_value_int64(columns[2]),
                            sqlite3_value_int64(columns[3]));
    return 0;
}

/* Adds the young frames of those segments, as far as `last_id`. */
static int sum_frames(const struct known_stacks *known, const struct id_range *ids, int64_t last_id,
                      struct frames_sum *frames)
{
    const struct query *query = known->profile->selection.query;
    AUTO_STATEMENT *scan = NULL;
    TRY(scan_prepare(query->db,
                     "SELECT each_row(id, module_id, function_id, outer_id)"
                     " FROM frame WHERE id BETWEEN ? AND ?",
                     &scan, query->error));
    for (size_t i = SEGMENTS; i--;)
        TRY(scan_run(scan,
                     DB_VALUES(db_integer(MAX(ids[i].first, frames->settled_id + 1)),
                               db_integer(MIN(ids[i].first + (int64_t)ids[i].count - 1, last_id))),
                     add_to_sum, frames, query->error));
    return 0;
}

static int recall(struct known_stacks *known)
{
    char *bytes;
    const struct tree *shared = lock(known, &bytes);
    if (!shared)
        return 0;
    struct tree tree = known->cached.tree = *shared;
    AUTO_FREE struct function_ids *copy =
        tree.nodes &&
                !memcmp(&tree.name.recording, &known->name.recording, sizeof(tree.name.recording))
            ? mem_copy(bytes, size_of(&tree))
            : NULL;
    pthread_mutex_unlock(&cache_of(known->profile)->lock);
    struct frames_sum frames = {tree.frames.settled_id};
    if (copy && tree.name.updated_ns != known->name.updated_ns) {
        TRY(sum_frames(known, tree.name.ids, tree.frames.last_id, &frames));
        if (frames.sum != tree.frames.sum)
            return 0;
    }
    if (!(known->cached.functions = TAKE(copy)))
        return 0;
    known->cached.nodes = (const void *)(known->cached.functions + tree.functions);
    known->cached.ends = (const void *)(known->cached.nodes + tree.nodes);
    known->cached.own_nodes = mem_zeroed(tree.nodes, sizeof(uint32_t));
    known->cached.own_locations = mem_zeroed(tree.functions, sizeof(uint32_t));
    return 0;
}

int known_stacks_new(struct profile *profile, const struct segment_reader *segments,
                     function_finder *find, void *context, struct known_stacks **known)
{
    const struct query *query = profile->selection.query;
    const struct stored_recording *recording = &profile->selection.recording;
    if (!cache_of(profile) || strcmp(recording->message.state, "running") != 0 ||
        profile->detail & (PROFILE_LINES | PROFILE_ADDRESSES) || !segments->segments.len)
        return 0;
    struct known_stacks made = {profile, find, context,
                                .name = {.recording.expired_ns = recording->message.expired_ns,
                                         .updated_ns = recording->updated_ns}};
    struct db_values id = DB_VALUES(db_integer(recording->message.id));
    TRY(selection_find_epoch(&profile->selection, &made.name.recording.epoch));
    TRY(db_get_integer(query->db, "SELECT max(id) FROM revision WHERE recording_id = ?", id,
                       &made.name.recording.revision, query->error));
    for (size_t i = 0; i < MIN(SEGMENTS, segments->segments.len); i++) {
        const struct read_segment *segment = vec_last(&segments->segments) - i;
        made.name.ids[i] = (struct id_range){segment->first_id, segment_size(segment)};
        made.ids += segment_size(segment);
    }
    made.ends = mem_zeroed(made.ids, sizeof(*made.ends));
    return recall(*known = mem_copy(&made, sizeof(made)));
}

/* Its place among the ends, or -1. */
static inline int64_t index_of(const struct tree_name *name, int64_t stack_id)
{
    uint64_t before = 0;
    for (const struct id_range *ids = name->ids; ids < name->ids + SEGMENTS; ids++) {
        if ((uint64_t)stack_id - ids->first < ids->count)
            return (int64_t)(before + stack_id - ids->first);
        before += ids->count;
    }
    return -1;
}

/* Makes sure that a node of the cached tree is in the profile's. */
static int adopt(struct known_stacks *known, uint32_t leaf, uint32_t *own)
{
    const struct tree_node *nodes = known->cached.nodes;
    bool wants_callers = !(known->profile->detail & PROFILE_ONLY_LEAVES);
    uint32_t node = leaf;
    for (known->path.len = 0; node && !known->cached.own_nodes[node];) {
        vec_add(&known->path, node);
        /* The leaf of a stack is a frame, with all that is inlined there. */
        bool goes_on = wants_callers || known->cached.functions[nodes[node].function].is_inlined;
        node = goes_on ? nodes[node].parent : 0;
    }
    for (*own = known->cached.own_nodes[node]; known->path.len;) {
        node = known->path.at[--known->path.len];
        uint32_t *location = &known->cached.own_locations[nodes[node].function];
        if (!*location) {
            int found = known->find(known->context, &known->cached.functions[nodes[node].function]);
            TRY(found);
            *location = found + 1;
        }
        *own = known->cached.own_nodes[node] =
            profile_add_child(known->profile, *own, *location - 1);
    }
    return 0;
}

int known_stacks_find(struct known_stacks *known, int64_t stack_id, struct entry *entry)
{
    int64_t index = index_of(&known->name, stack_id);
    if (index < 0)
        return 0;
    uint32_t *end = &known->ends[index];
    if (!*end) {
        index = known->cached.functions ? index_of(&known->cached.tree.name, stack_id) : -1;
        uint32_t cached = index < 0 ? 0 : known->cached.ends[index], node = 0;
        if (!cached--)
            return 0;
        if (known->profile->detail & PROFILE_STACKS)
            TRY(adopt(known, cached / CUT_KINDS, &node));
        *end = 1 + node * CUT_KINDS + cached % CUT_KINDS;
    }
    entry->node = (*end - 1) / CUT_KINDS;
    entry->cut = (*end - 1) % CUT_KINDS;
    return 1;
}

void known_stacks_add(struct known_stacks *known, int64_t stack_id, const struct entry *entry)
{
    int64_t index = index_of(&known->name, stack_id);
    if (index < 0)
        return;
    known->ends[index] = 1 + entry->node * CUT_KINDS + entry->cut;
    known->decoded++;
}

void known_stacks_add_function(struct known_stacks *known, uint32_t location,
                               const struct function_ids *ids)
{
    if (location == known->functions.len)
        vec_add(&known->functions, *ids);
}

static int renew_sum(const struct known_stacks *known, struct frames_sum *frames)
{
    if (known->cached.functions)
        *frames = known->cached.tree.frames;
    bool has_settled = frames->next_seen_ns <= known->name.updated_ns - SCHEMA_SETTLING_NS;
    if (has_settled)
        frames->settled_id = frames->next_settled_id;
    frames->last_id = frames->settled_id;
    frames->sum = 0;
    TRY(sum_frames(known, known->name.ids, INT64_MAX, frames));
    if (has_settled) {
        frames->next_settled_id = frames->last_id;
        frames->next_seen_ns = known->name.updated_ns;
    }
    return 0;
}

int known_stacks_share(const struct known_stacks *known)
{
    const struct profile *profile = known->profile;
    struct tree made = {known->name, {0}, known->functions.len, profile->nodes.len, known->ids};
    bool is_current =
        known->cached.functions && known->cached.tree.name.updated_ns == known->name.updated_ns;
    if ((profile->detail & (PROFILE_STACKS | PROFILE_ONLY_LEAVES)) != PROFILE_STACKS ||
        made.nodes == 1 || (is_current && known->decoded <= FEW_STACKS) ||
        made.functions != profile->locations.len || size_of(&made) > cache_of(profile)->room)
        return 0;
    TRY(renew_sum(known, &made.frames));
    char *bytes;
    struct tree *tree = lock(known, &bytes);
    if (!tree)
        return 0;
    *tree = made;
    bytes = mempcpy(bytes, known->functions.at, made.functions * sizeof(*known->functions.at));
    vec_each(node, &profile->nodes)
        bytes = mempcpy(bytes, &(struct tree_node){node->parent, node->location},
                        sizeof(struct tree_node));
    memcpy(bytes, known->ends, known->ids * sizeof(*known->ends));
    pthread_mutex_unlock(&cache_of(profile)->lock);
    return 0;
}

void known_stacks_free(struct known_stacks *known)
{
    if (!known)
        return;
    free(known->ends);
    vec_free(&known->functions);
    free(known->cached.functions);
    free(known->cached.own_nodes);
    free(known->cached.own_locations);
    vec_free(&known->path);
    free(known);
}
