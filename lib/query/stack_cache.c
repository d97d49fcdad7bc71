#include "query/stack_cache.h"

#include "base/shared_memory.h"

enum { TREES = 2, SEGMENTS = 2, FEW_STACKS = 256 };

/* Two with equal names were made from the same rows. */
struct tree_name {
    int64_t recording_key, updated_ns, revision;
    struct id_range {
        int64_t first;
        uint64_t count;
    } ids[SEGMENTS]; /* of the latest segments, the newest first */
};

struct tree_node {
    uint32_t parent, function;
};

/* Its bytes are the functions, the nodes, and then an end for each id. */
struct tree {
    struct tree_name name;
    uint64_t functions, nodes;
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

static size_t size_of(const struct known_stacks *known, const struct tree *tree)
{
    return tree->functions * sizeof(struct function_ids) + tree->nodes * sizeof(struct tree_node) +
           known->ids * sizeof(*known->ends);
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

static void recall(struct known_stacks *known)
{
    char *bytes;
    const struct tree *tree = lock(known, &bytes);
    if (!tree)
        return;
    if (memcmp(&tree->name, &known->name, sizeof(known->name)) == 0) {
        size_t size = size_of(known, tree);
        known->cached.functions = memcpy(mem_alloc(size), bytes, size);
        known->cached.nodes = (const void *)(known->cached.functions + tree->functions);
        known->cached.ends = (const void *)(known->cached.nodes + tree->nodes);
        known->cached.own_nodes = mem_zeroed(tree->nodes, sizeof(uint32_t));
        known->cached.own_locations = mem_zeroed(tree->functions, sizeof(uint32_t));
    }
    pthread_mutex_unlock(&cache_of(known->profile)->lock);
}

int known_stacks_new(struct profile *profile, const struct segment_reader *segments,
                     function_finder *find, void *context, struct known_stacks **known)
{
    const struct query *query = profile->selection.query;
    const struct stored_recording *recording = &profile->selection.recording;
    if (!cache_of(profile) || strcmp(recording->message.state, "running") != 0 ||
        profile->detail & (PROFILE_LINES | PROFILE_ADDRESSES) || !segments->segments.len)
        return 0;
    struct known_stacks made = {profile, find, context, .name.updated_ns = recording->updated_ns};
    struct db_values id = DB_VALUES(db_integer(recording->message.id));
    TRY(db_get_integer(query->db, "SELECT key FROM recording WHERE id = ?", id,
                       &made.name.recording_key, query->error));
    TRY(db_get_integer(query->db, "SELECT max(id) FROM revision WHERE recording_id = ?", id,
                       &made.name.revision, query->error));
    for (size_t i = 0; i < MIN(SEGMENTS, segments->segments.len); i++) {
        const struct read_segment *segment = vec_last(&segments->segments) - i;
        made.name.ids[i] = (struct id_range){segment->first_id, segment_size(segment)};
        made.ids += segment_size(segment);
    }
    made.ends = mem_zeroed(made.ids, sizeof(*made.ends));
    recall(&made);
    *(*known = NEW(struct known_stacks)) = made;
    return 0;
}

/* Its place among the ends, or -1. */
static inline int64_t index_of(const struct known_stacks *known, int64_t stack_id)
{
    uint64_t before = 0;
    for (const struct id_range *ids = known->name.ids; ids < known->name.ids + SEGMENTS; ids++) {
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
    int64_t index = index_of(known, stack_id);
    if (index < 0)
        return 0;
    uint32_t *end = &known->ends[index];
    if (!*end) {
        uint32_t cached = known->cached.functions ? known->cached.ends[index] : 0, node = 0;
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
    int64_t index = index_of(known, stack_id);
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

void known_stacks_share(const struct known_stacks *known)
{
    const struct profile *profile = known->profile;
    struct tree made = {known->name, known->functions.len, profile->nodes.len};
    char *bytes;
    if ((profile->detail & (PROFILE_STACKS | PROFILE_ONLY_LEAVES)) != PROFILE_STACKS ||
        known->decoded <= (known->cached.functions ? FEW_STACKS : 0) ||
        made.functions != profile->locations.len || size_of(known, &made) > cache_of(profile)->room)
        return;
    struct tree *tree = lock(known, &bytes);
    if (!tree)
        return;
    *tree = made;
    bytes = mempcpy(bytes, known->functions.at, made.functions * sizeof(*known->functions.at));
    vec_each(node, &profile->nodes)
        bytes = mempcpy(bytes, &(struct tree_node){node->parent, node->location},
                        sizeof(struct tree_node));
    memcpy(bytes, known->ends, known->ids * sizeof(*known->ends));
    pthread_mutex_unlock(&cache_of(profile)->lock);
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
