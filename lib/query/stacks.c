#include "query/stacks.h"

#include <inttypes.h>

#include "base/cursor.h"

enum {
    MAX_BASES = 2 * SCHEMA_MAX_FRAMES,
    LARGEST_SEGMENT = 1 << 21,
    OPEN_SEGMENTS = 6,
    NEARBY = 6
};

/* What is known of a segment's rows, by id - first_id; 0 until one is read. */
struct segment {
    int64_t first_id, last_id;
    uint64_t last_use;
    uint32_t *stacks;  /* (node * CUT_KINDS + cut) + 1 */
    uint32_t *symbols; /* a text */
    struct frame {
        uint32_t location; /* + 1 */
        int32_t outer;     /* that frame's id, less this one's */
    } * frames;
};

/* Ids are given out in the order of first use, so the row that is wanted is mostly the next. */
struct seeker {
    sqlite3_stmt *row;
    const char *table;
    int64_t at; /* 0 if it is on none */
};

struct stack_reader {
    struct profile *profile;
    struct error *error;
    VEC(struct segment) segments;
    struct segment *latest;
    size_t open;
    uint64_t uses;
    struct seeker stacks, bases, frames, outer_frames, symbols, modules;
    struct map binaries; /* module id -> index + 1 */
};

static int damaged(const struct stack_reader *reader, const char *table, int64_t id)
{
    return fail(reader->error, DB_DAMAGED,
                "the database is damaged at %s %" PRId64 "; 'PRAGMA integrity_check' may tell more",
                table, id);
}

static int seek(struct stack_reader *reader, struct seeker *seeker, int64_t id)
{
    if (!seeker->at || id < seeker->at || id - NEARBY > seeker->at) {
        db_bind(seeker->row, DB_VALUES(db_integer(id)));
        seeker->at = 0;
    }
    while (seeker->at < id) {
        int found = db_step(seeker->row, reader->error);
        if (found <= 0)
            return found ?: damaged(reader, seeker->table, id);
        seeker->at = sqlite3_column_int64(seeker->row, 0);
    }
    return seeker->at == id && id > 0 ? 0 : damaged(reader, seeker->table, id);
}

/* NULL if no segment of the recording has the id. */
static struct segment *segment_of(struct stack_reader *reader, int64_t id)
{
    struct segment *segment = reader->latest;
    if (segment && id >= segment->first_id && id <= segment->last_id)
        return segment;
    size_t before = vec_count_while(&reader->segments, each, each->first_id <= id);
    if (!before || id > reader->segments.at[before - 1].last_id)
        return NULL;
    segment = reader->latest = &reader->segments.at[before - 1];
    segment->last_use = ++reader->uses;
    if (!segment->stacks) {
        size_t count = segment->last_id - segment->first_id + 1;
        segment->stacks = mem_zeroed(count, sizeof(*segment->stacks));
        segment->symbols = mem_zeroed(count, sizeof(*segment->symbols));
        segment->frames = mem_zeroed(count, sizeof(*segment->frames));
        reader->open++;
    }
    return segment;
}

static void close_segment(struct segment *segment)
{
    free(TAKE(segment->stacks));
    free(TAKE(segment->symbols));
    free(TAKE(segment->frames));
}

/* Samples come in the order of time, and so do segments: an old one is not needed again. */
static void close_oldest(struct stack_reader *reader)
{
    struct segment *oldest = reader->latest;
    vec_each(segment, &reader->segments)
        if (segment->stacks && segment->last_use < oldest->last_use)
            oldest = segment;
    close_segment(oldest);
    reader->open--;
}

/* These return a number, or a failure. */
static int find_symbol(struct stack_reader *reader, int64_t id)
{
    struct segment *segment = id ? segment_of(reader, id) : NULL;
    if (!segment)
        return id ? damaged(reader, "symbol", id) : 0;
    uint32_t *text = &segment->symbols[id - segment->first_id];
    if (!*text) {
        TRY(seek(reader, &reader->symbols, id));
        *text = selection_keep(&reader->profile->selection, reader->symbols.row, 1);
    }
    return (int)*text;
}

static int find_binary(struct stack_reader *reader, int64_t id)
{
    uint64_t number = map_get(&reader->binaries, id, 0);
    if (number)
        return (int)number - 1;
    TRY(seek(reader, &reader->modules, id));
    struct selection *selection = &reader->profile->selection;
    sqlite3_stmt *row = reader->modules.row;
    const char *kind = db_column_text(row, 1);
    struct binary binary = {selection_keep(selection, row, 2),
                            selection_keep(selection, row, 3),
                            selection_keep(selection, row, 4),
                            sqlite3_column_int64(row, 5),
                            sqlite3_column_int64(row, 6),
                            .is_file = strcmp(kind, "file") == 0,
                            .is_kernel = strcmp(kind, "kernel") == 0};
    uint32_t index = profile_add_binary(reader->profile, &binary);
    map_put(&reader->binaries, id, 0, index + 1);
    return (int)index;
}

/* As the named_frame view has it. */
static uint32_t name_by_address(struct profile *profile, const struct binary *binary,
                                uint64_t address)
{
    const char *module = profile_text(profile, binary->name);
    if (binary->is_kernel || (!binary->is_file && strcmp(module, "[unknown]") == 0))
        return binary->name;
    AUTO_FREE char *name = mem_printf("%s+0x%" PRIx64, module, address);
    return intern_text(&profile->selection.texts, name);
}

static int read_frame(struct stack_reader *reader, struct seeker *seeker, int64_t id,
                      struct frame *frame)
{
    struct profile *profile = reader->profile;
    TRY(seek(reader, seeker, id));
    sqlite3_stmt *row = seeker->row;
    bool wants_lines = profile->detail & PROFILE_LINES;
    int binary = find_binary(reader, sqlite3_column_int64(row, 1));
    TRY(binary);
    int function = find_symbol(reader, sqlite3_column_int64(row, 2));
    TRY(function);
    int source = wants_lines ? find_symbol(reader, sqlite3_column_int64(row, 5)) : 0;
    TRY(source);
    int64_t outer = sqlite3_column_int64(row, 3);
    if (outer && (__builtin_sub_overflow(outer, id, &frame->outer) || !frame->outer))
        return damaged(reader, "frame", id);
    uint64_t address = sqlite3_column_int64(row, 4);
    const struct binary *module = &profile->binaries.at[binary];
    frame->location =
        1 + profile_add_location(
                profile, (struct location){
                             (uint32_t)function ?: name_by_address(profile, module, address),
                             module->name, source, wants_lines ? sqlite3_column_int(row, 6) : 0,
                             binary, module->is_kernel, outer != 0, address});
    return 0;
}

/* Moves `node` down through the functions that a frame is inlined into, and then through it. */
static int descend(struct stack_reader *reader, int64_t id, unsigned nesting, uint32_t *node)
{
    struct segment *segment = segment_of(reader, id);
    if (!segment || nesting > SCHEMA_MAX_INLINED)
        return damaged(reader, "frame", id);
    struct frame *frame = &segment->frames[id - segment->first_id];
    if (!frame->location)
        TRY(read_frame(reader, nesting ? &reader->outer_frames : &reader->frames, id, frame));
    if (frame->outer)
        TRY(descend(reader, id + frame->outer, nesting + 1, node));
    *node = profile_add_child(reader->profile, *node, frame->location - 1);
    return 0;
}

static int find_stack(struct stack_reader *reader, int64_t id, unsigned bases, uint32_t *packed);

static int read_path(struct stack_reader *reader, sqlite3_stmt *row, unsigned bases, uint32_t *node)
{
    int64_t leaf = sqlite3_column_int64(row, 2), base = sqlite3_column_int64(row, 3);
    if (reader->profile->detail & PROFILE_ONLY_LEAVES)
        return descend(reader, leaf, 0, node);
    uint32_t shared = sqlite3_column_int(row, 4), packed = 0;
    const char *callers = db_column_text(row, 5);
    /* A base of a base moves the same cursor. */
    AUTO_FREE char *copy = bases && base ? mem_strdup(callers) : NULL;
    if (base)
        TRY(find_stack(reader, base, bases + 1, &packed));
    const struct node *nodes = reader->profile->nodes.at;
    for (*node = packed / CUT_KINDS; nodes[*node].depth > shared;)
        *node = nodes[*node].parent;
    for (struct cursor in = cursor_over(copy ?: callers, strlen(copy ?: callers)); in.left;
         cursor_accept(&in, ","))
        TRY(descend(reader, (int64_t)cursor_number(&in, 10), 0, node));
    return descend(reader, leaf, 0, node);
}

static int find_stack(struct stack_reader *reader, int64_t id, unsigned bases, uint32_t *packed)
{
    struct segment *segment = segment_of(reader, id);
    if (!segment || bases > MAX_BASES)
        return damaged(reader, "stack", id);
    uint32_t *known = &segment->stacks[id - segment->first_id], node = 0;
    if (!*known) {
        struct seeker *seeker = bases ? &reader->bases : &reader->stacks;
        TRY(seek(reader, seeker, id));
        unsigned cut = sqlite3_column_int(seeker->row, 1);
        if (reader->profile->detail & PROFILE_STACKS)
            TRY(read_path(reader, seeker->row, bases, &node));
        *known = node * CUT_KINDS + MIN(cut, CUT_KINDS - 1U) + 1;
    }
    *packed = *known - 1;
    return 0;
}

int stack_reader_find(struct stack_reader *reader, int64_t stack_id, struct entry *entry)
{
    while (reader->open > OPEN_SEGMENTS)
        close_oldest(reader);
    uint32_t packed;
    TRY(find_stack(reader, stack_id, 0, &packed));
    entry->node = packed / CUT_KINDS;
    entry->cut = packed % CUT_KINDS;
    return 0;
}

void stack_reader_free(struct stack_reader *reader)
{
    struct seeker *seekers[] = {&reader->stacks,       &reader->bases,   &reader->frames,
                                &reader->outer_frames, &reader->symbols, &reader->modules};
    for (size_t i = 0; i < LENGTH(seekers); i++)
        sqlite3_finalize(seekers[i]->row);
    vec_each(segment, &reader->segments)
        close_segment(segment);
    vec_free(&reader->segments);
    map_free(&reader->binaries);
    free(reader);
}

static int prepare(const struct query *query, struct seeker *seeker, const char *table,
                   const char *columns)
{
    AUTO_FREE char *sql =
        mem_printf("SELECT id, %s FROM %s WHERE id >= ? ORDER BY id", columns, table);
    seeker->table = table;
    return db_prepare(query->db, sql, DB_NO_VALUES, &seeker->row, query->error);
}

static int list_segments(struct stack_reader *reader, const struct query *query)
{
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(query->db,
                   "SELECT first_id, last_id FROM segment WHERE recording_id = ? ORDER BY first_id",
                   DB_VALUES(db_integer(reader->profile->selection.recording.message.id)), &row,
                   query->error));
    int found;
    while ((found = db_step(row, query->error)) > 0) {
        int64_t first = sqlite3_column_int64(row, 0), last = sqlite3_column_int64(row, 1);
        if (first < 1 || last < first || last - first >= LARGEST_SEGMENT || last > INT64_MAX / 2)
            return damaged(reader, "segment", first);
        vec_add(&reader->segments, {first, last});
    }
    return found;
}

int stack_reader_new(struct profile *profile, struct stack_reader **reader)
{
    const struct query *query = profile->selection.query;
    CLEANUP(stack_reader_freep) struct stack_reader *made = NEW(struct stack_reader);
    made->profile = profile;
    made->error = query->error;
    const char *of_stack =
        profile->detail & PROFILE_STACKS ? "cut, leaf_id, base_id, shared, callers" : "cut";
    const char *of_frame = profile->detail & PROFILE_LINES
                               ? "module_id, function_id, outer_id, address, source_id, line"
                               : "module_id, function_id, outer_id, address";
    TRY(prepare(query, &made->stacks, "stack", of_stack));
    TRY(prepare(query, &made->bases, "stack", of_stack));
    TRY(prepare(query, &made->frames, "frame", of_frame));
    TRY(prepare(query, &made->outer_frames, "frame", of_frame));
    TRY(prepare(query, &made->symbols, "symbol", "name"));
    TRY(prepare(query, &made->modules, "module", "kind, name, path, build_id, size, mtime_ns"));
    TRY(list_segments(made, query));
    *reader = TAKE(made);
    return 0;
}
