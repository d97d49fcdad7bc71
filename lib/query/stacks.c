#include "query/stacks.h"

#include "base/cursor.h"

enum { MAX_BASES = 2 * SCHEMA_MAX_FRAMES };

struct reader {
    struct profile *profile;
    struct error *error;
    sqlite3_stmt *read_stack, *read_frame;
    struct map stacks;    /* row id -> (node << 8 | cut) + 1 */
    struct map frames;    /* row id -> index in `chains` + 1 */
    VEC(uint32_t) chains; /* for each frame a count, then its locations from the innermost */
    struct map locations, children;
};

static int damaged(const struct reader *reader, const char *table, int64_t id)
{
    return fail(reader->error, DB_DAMAGED,
                "the database is damaged at %s %lld; 'PRAGMA integrity_check' may tell more", table,
                (long long)id);
}

static uint32_t add_location(struct reader *reader, struct location location)
{
    uint64_t a = (uint64_t)location.function << 32 | location.module;
    uint64_t b = (uint64_t)location.source << 34 | (uint64_t)location.line << 2 |
                 location.in_kernel << 1 | location.is_inlined;
    if (!map_get(&reader->locations, a, b)) {
        vec_add(&reader->profile->locations, location);
        map_put(&reader->locations, a, b, reader->profile->locations.len);
    }
    return map_get(&reader->locations, a, b) - 1;
}

static int read_frame(struct reader *reader, int64_t id)
{
    struct selection *selection = &reader->profile->selection;
    bool wants_lines = reader->profile->detail & PROFILE_LINES;
    size_t start = reader->chains.len;
    vec_add(&reader->chains, 0);
    for (int64_t next = id; next;) {
        sqlite3_stmt *row = reader->read_frame;
        db_bind(row, DB_VALUES(db_integer(next)));
        int found = db_step(row, reader->error);
        if (found <= 0 || ++reader->chains.at[start] > SCHEMA_MAX_INLINED)
            return found < 0 ? found : damaged(reader, "frame", next);
        next = sqlite3_column_int64(row, 3);
        vec_add(&reader->chains,
                add_location(
                    reader,
                    (struct location){.function = selection_keep(selection, row, 0),
                                      .module = selection_keep(selection, row, 1),
                                      .in_kernel = sqlite3_column_int(row, 2),
                                      .is_inlined = next,
                                      .source = wants_lines ? selection_keep(selection, row, 4) : 0,
                                      .line = wants_lines ? sqlite3_column_int(row, 5) : 0}));
    }
    map_put(&reader->frames, id, 0, start + 1);
    return 0;
}

/* Moves `node` down through a frame and the functions inlined into it. */
static int descend(struct reader *reader, int64_t frame_id, uint32_t *node)
{
    struct profile *profile = reader->profile;
    if (!map_get(&reader->frames, frame_id, 0))
        TRY(read_frame(reader, frame_id));
    const uint32_t *chain = &reader->chains.at[map_get(&reader->frames, frame_id, 0) - 1];
    uint32_t depth = profile->nodes.at[*node].depth + 1;
    for (uint32_t i = chain[0]; i > 0; i--) {
        uint32_t child = map_get(&reader->children, *node, chain[i]);
        if (!child) {
            child = profile->nodes.len;
            vec_add(&profile->nodes, {*node, chain[i], depth});
            map_put(&reader->children, *node, chain[i], child);
        }
        *node = child;
    }
    return 0;
}

static int read_stack(struct reader *reader, int64_t id, unsigned bases, uint64_t *packed)
{
    if ((*packed = map_get(&reader->stacks, id, 0))) {
        --*packed;
        return 0;
    }
    sqlite3_stmt *row = reader->read_stack;
    db_bind(row, DB_VALUES(db_integer(id)));
    int found = db_step(row, reader->error);
    if (found <= 0 || bases > MAX_BASES)
        return found < 0 ? found : damaged(reader, "stack", id);
    int64_t leaf = sqlite3_column_int64(row, 0), base = sqlite3_column_int64(row, 2);
    uint32_t shared = sqlite3_column_int(row, 3), node = 0;
    uint8_t cut = sqlite3_column_int(row, 1);

    if (reader->profile->detail & PROFILE_STACKS) {
        AUTO_FREE char *callers = mem_strdup(db_column_text(row, 4));
        if (base)
            TRY(read_stack(reader, base, bases + 1, packed));
        for (node = *packed >> 8; reader->profile->nodes.at[node].depth > shared;)
            node = reader->profile->nodes.at[node].parent;
        for (struct cursor in = cursor_over(callers, strlen(callers)); in.left;
             cursor_accept(&in, ","))
            TRY(descend(reader, (int64_t)cursor_number(&in, 10), &node));
        TRY(descend(reader, leaf, &node));
    }
    *packed = (uint64_t)node << 8 | cut;
    map_put(&reader->stacks, id, 0, *packed + 1);
    return 0;
}

static void reader_release(struct reader *reader)
{
    sqlite3_finalize(reader->read_stack);
    sqlite3_finalize(reader->read_frame);
    map_free(&reader->stacks);
    map_free(&reader->frames);
    vec_free(&reader->chains);
    map_free(&reader->locations);
    map_free(&reader->children);
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->stack_id, ((const struct entry *)b)->stack_id);
}

int stacks_resolve(struct profile *profile)
{
    const struct query *query = profile->selection.query;
    CLEANUP(reader_release) struct reader reader = {.profile = profile, .error = query->error};
    TRY(db_prepare(query->db,
                   "SELECT leaf_id, cut, base_id, shared, callers FROM stack WHERE id = ?",
                   DB_NO_VALUES, &reader.read_stack, query->error));
    TRY(db_prepare(
        query->db,
        "SELECT function, module, kernel, outer_id, file, line FROM named_frame WHERE id = ?",
        DB_NO_VALUES, &reader.read_frame, query->error));
    vec_add(&profile->nodes, {0});
    /* In the order of the table, each of its pages is read once. */
    vec_sort(&profile->entries, compare_entries);
    vec_each(entry, &profile->entries) {
        uint64_t packed;
        TRY(read_stack(&reader, entry->stack_id, 0, &packed));
        entry->node = packed >> 8;
        entry->cut = packed & 0xff;
    }
    return 0;
}
