#include "query/stacks.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "db/scan.h"

enum {
    MAX_BASES = 2 * SCHEMA_MAX_FRAMES,
    LARGEST_SEGMENT = 1 << 21,
    OPEN_SEGMENTS = 3,
    /* Rows are read this many at a time: ids are given out in the order of first use. */
    BLOCK = 32,
};
enum table { STACKS, FRAMES, SYMBOLS, TABLES };
static const char *const table_names[] = {"stack", "frame", "symbol"};

/* A row that was read gets into the profile only when a sample needs it. Others are all zero. */
struct stack {
    uint32_t path; /* 1 + where its frames start in the segment's `paths` */
    uint16_t length, shared;
    int32_t base; /* that stack's id, less this one's */
    uint8_t cut;
};

struct frame {
    int64_t module_id, function_id, source_id;
    uint64_t address;
    uint32_t line;
};

struct symbol {
    uint32_t name; /* 1 + where it starts in the segment's `names` */
    uint32_t text;
    /* Where only functions are told apart, this saves looking the same one up for each address. */
    uint32_t location; /* + 1 */
    bool is_inlined;
    int64_t module_id;
};

/* The arrays are by id - first_id. What each sample needs is apart, to stay in the CPU's cache. */
struct segment {
    int64_t first_id, last_id;
    uint64_t last_use;
    uint32_t *ends; /* of stacks: (node * CUT_KINDS + cut) + 1 */
    struct step {
        uint32_t location; /* + 1 */
        int32_t outer;     /* that frame's id, less this one's */
    } * steps;             /* of frames */
    struct stack *stacks;
    struct frame *frames;
    struct symbol *symbols;
    uint8_t *blocks;    /* a bit for each table that has been read there */
    VEC(int32_t) paths; /* frame ids less first_id, and once a stack has its end, their nodes */
    struct buffer names;
};

struct stack_reader {
    struct profile *profile;
    struct error *error;
    VEC(struct segment) segments;
    struct segment *latest;
    size_t open;
    uint64_t uses;
    sqlite3_stmt *scans[TABLES], *read_module;
    struct map binaries; /* module id -> index + 1 */
};

struct block {
    struct segment *segment;
    unsigned detail;
};

static int damaged(const struct stack_reader *reader, const char *table, int64_t id)
{
    return fail(reader->error, DB_DAMAGED,
                "the database is damaged at %s %" PRId64 "" CURE
                "'PRAGMA integrity_check' may tell more",
                table, id);
}

static struct segment *open_segment(struct stack_reader *reader, int64_t id)
{
    size_t before = vec_count_while(&reader->segments, each, each->first_id <= id);
    if (!before || id > reader->segments.at[before - 1].last_id)
        return NULL;
    struct segment *segment = reader->latest = &reader->segments.at[before - 1];
    segment->last_use = ++reader->uses;
    if (!segment->ends) {
        size_t count = segment->last_id - segment->first_id + 1;
        segment->ends = mem_zeroed(count, sizeof(*segment->ends));
        segment->steps = mem_zeroed(count, sizeof(*segment->steps));
        segment->stacks = mem_zeroed(count, sizeof(*segment->stacks));
        segment->frames = mem_zeroed(count, sizeof(*segment->frames));
        segment->symbols = mem_zeroed(count, sizeof(*segment->symbols));
        segment->blocks = mem_zeroed(count / BLOCK + 1, 1);
        reader->open++;
    }
    return segment;
}

/* NULL if no segment of the recording has the id. */
static inline struct segment *segment_of(struct stack_reader *reader, int64_t id)
{
    struct segment *latest = reader->latest;
    return latest && id >= latest->first_id && id <= latest->last_id ? latest
                                                                     : open_segment(reader, id);
}

static void close_segment(struct segment *segment)
{
    free(TAKE(segment->ends));
    free(TAKE(segment->steps));
    free(TAKE(segment->stacks));
    free(TAKE(segment->frames));
    free(TAKE(segment->symbols));
    free(TAKE(segment->blocks));
    vec_free(&segment->paths);
    buffer_free(&segment->names);
}

/* Samples come in the order of time, and so do segments: an old one is not needed again. */
static void close_oldest(struct stack_reader *reader)
{
    struct segment *oldest = reader->latest;
    vec_each(segment, &reader->segments)
        if (segment->ends && segment->last_use < oldest->last_use)
            oldest = segment;
    close_segment(oldest);
    reader->open--;
}

/* The row's place in the arrays, or -1: in a file from elsewhere, a table can be anything. */
static int64_t index_of(const struct segment *segment, sqlite3_value *column)
{
    int64_t id = sqlite3_value_int64(column);
    return id >= segment->first_id && id <= segment->last_id ? id - segment->first_id : -1;
}

static bool add_to_path(struct segment *segment, int64_t frame_id)
{
    int32_t relative;
    if (__builtin_sub_overflow(frame_id, segment->first_id, &relative))
        return false;
    vec_add(&segment->paths, relative);
    return true;
}

static bool add_callers(struct segment *segment, const char *text)
{
    struct cursor in = cursor_over(text, text ? strlen(text) : 0);
    for (; in.left && !in.failed; cursor_accept(&in, ","))
        if (!add_to_path(segment, (int64_t)cursor_number(&in, 10)))
            return false;
    return !in.failed;
}

/* These leave out a row that makes no sense, and so it is missed only if a sample needs it. */
static int keep_stack(void *context, sqlite3_value **columns)
{
    const struct block *block = context;
    struct segment *segment = block->segment;
    int64_t index = index_of(segment, columns[0]);
    size_t start = segment->paths.len;
    struct stack stack = {start + 1,
                          .cut = MIN((unsigned)sqlite3_value_int(columns[1]), CUT_KINDS - 1U)};
    bool is_sound = index >= 0 && start < INT32_MAX;
    if (is_sound && (block->detail & PROFILE_STACKS) && !(block->detail & PROFILE_ONLY_LEAVES)) {
        int64_t base = sqlite3_value_int64(columns[3]);
        stack.shared = sqlite3_value_int(columns[4]);
        is_sound =
            add_callers(segment, (const char *)sqlite3_value_text(columns[5])) &&
            (!base ||
             (!__builtin_sub_overflow(base, segment->first_id + index, &stack.base) && stack.base));
    }
    if (is_sound && (block->detail & PROFILE_STACKS))
        is_sound = add_to_path(segment, sqlite3_value_int64(columns[2]));
    if (is_sound && !__builtin_sub_overflow(segment->paths.len, start, &stack.length))
        segment->stacks[index] = stack;
    else
        segment->paths.len = start;
    return 0;
}

static int keep_frame(void *context, sqlite3_value **columns)
{
    const struct block *block = context;
    struct segment *segment = block->segment;
    int64_t index = index_of(segment, columns[0]), outer = sqlite3_value_int64(columns[3]);
    if (index < 0 || (outer && (__builtin_sub_overflow(outer, segment->first_id + index,
                                                       &segment->steps[index].outer) ||
                                !segment->steps[index].outer)))
        return 0;
    bool wants_lines = block->detail & PROFILE_LINES;
    segment->frames[index] = (struct frame){
        sqlite3_value_int64(columns[1]), sqlite3_value_int64(columns[2]),
        wants_lines ? sqlite3_value_int64(columns[5]) : 0, sqlite3_value_int64(columns[4]),
        wants_lines ? sqlite3_value_int(columns[6]) : 0};
    return 0;
}

static int keep_symbol(void *context, sqlite3_value **columns)
{
    struct segment *segment = ((const struct block *)context)->segment;
    int64_t index = index_of(segment, columns[0]);
    if (index >= 0 && segment->names.len < INT32_MAX) {
        segment->symbols[index].name = segment->names.len + 1;
        buffer_add_string(&segment->names, (const char *)sqlite3_value_text(columns[1]));
    }
    return 0;
}

static int read_block(struct stack_reader *reader, struct segment *segment, enum table table,
                      int64_t id)
{
    static scan_visitor *const keepers[] = {keep_stack, keep_frame, keep_symbol};
    int64_t number = (id - segment->first_id) / BLOCK, first = segment->first_id + number * BLOCK;
    if (segment->blocks[number] & 1 << table)
        return 0;
    segment->blocks[number] |= 1 << table;
    return scan_run(
        reader->scans[table],
        DB_VALUES(db_integer(first), db_integer(MIN(first + BLOCK - 1, segment->last_id))),
        keepers[table], &(struct block){segment, reader->profile->detail}, reader->error);
}

/* Id 0 gives NULL. */
static int find_symbol(struct stack_reader *reader, int64_t id, struct symbol **found)
{
    struct segment *segment = id ? segment_of(reader, id) : NULL;
    if (!segment)
        return id ? damaged(reader, table_names[SYMBOLS], id) : 0;
    struct symbol *symbol = &segment->symbols[id - segment->first_id];
    if (!symbol->text) {
        TRY(read_block(reader, segment, SYMBOLS, id));
        if (!symbol->name)
            return damaged(reader, table_names[SYMBOLS], id);
        const char *name = segment->names.at + symbol->name - 1;
        symbol->text = intern_clean(&reader->profile->selection.texts, name);
    }
    *found = symbol;
    return 0;
}

/* Returns an index, or a failure. */
static int find_binary(struct stack_reader *reader, int64_t id)
{
    uint64_t number = map_get(&reader->binaries, id, 0);
    if (number)
        return (int)number - 1;
    sqlite3_stmt *row = reader->read_module;
    db_bind(row, DB_VALUES(db_integer(id)));
    int found = db_step(row, reader->error);
    if (found <= 0)
        return found ?: damaged(reader, "module", id);
    struct selection *selection = &reader->profile->selection;
    const char *kind = db_column_text(row, 0);
    struct binary binary = {selection_keep(selection, row, 1),
                            selection_keep(selection, row, 2),
                            selection_keep(selection, row, 3),
                            sqlite3_column_int64(row, 4),
                            sqlite3_column_int64(row, 5),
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

static int locate(struct stack_reader *reader, struct segment *segment, int64_t id)
{
    struct profile *profile = reader->profile;
    TRY(read_block(reader, segment, FRAMES, id));
    const struct frame *frame = &segment->frames[id - segment->first_id];
    struct step *step = &segment->steps[id - segment->first_id];
    if (!frame->module_id)
        return damaged(reader, table_names[FRAMES], id);
    struct symbol *function = NULL, *source = NULL;
    TRY(find_symbol(reader, frame->function_id, &function));
    bool is_inlined = step->outer;
    if (function && function->module_id == frame->module_id && function->is_inlined == is_inlined) {
        step->location = function->location;
        return 0;
    }
    TRY(find_symbol(reader, frame->source_id, &source));
    int binary = find_binary(reader, frame->module_id);
    TRY(binary);
    const struct binary *module = &profile->binaries.at[binary];
    struct location location = {function ? function->text
                                         : name_by_address(profile, module, frame->address),
                                module->name,
                                source ? source->text : 0,
                                frame->line,
                                binary,
                                module->is_kernel,
                                is_inlined,
                                frame->address};
    step->location = profile_add_location(profile, location) + 1;
    if (function && !(profile->detail & (PROFILE_LINES | PROFILE_ADDRESSES)))
        *function = (struct symbol){function->name, function->text, step->location, is_inlined,
                                    frame->module_id};
    return 0;
}

/* Moves `node` down through the functions that a frame is inlined into, and then through it. */
static int descend(struct stack_reader *reader, int64_t id, unsigned nesting, uint32_t *node)
{
    struct segment *segment = segment_of(reader, id);
    if (!segment || nesting > SCHEMA_MAX_INLINED)
        return damaged(reader, table_names[FRAMES], id);
    const struct step *step = &segment->steps[id - segment->first_id];
    if (!step->location)
        TRY(locate(reader, segment, id));
    if (step->outer)
        TRY(descend(reader, id + step->outer, nesting + 1, node));
    *node = profile_add_child(reader->profile, *node, step->location - 1);
    return 0;
}

static int read_stack(struct stack_reader *reader, struct segment *segment, int64_t id,
                      unsigned bases);

/* The node of the first `depth` frames of a stack. */
static int find_node(struct stack_reader *reader, int64_t id, unsigned depth, unsigned bases,
                     uint32_t *node)
{
    struct segment *segment = segment_of(reader, id);
    if (!segment || bases > MAX_BASES)
        return damaged(reader, table_names[STACKS], id);
    if (!segment->ends[id - segment->first_id])
        TRY(read_stack(reader, segment, id, bases));
    const struct stack *stack = &segment->stacks[id - segment->first_id];
    if (depth <= stack->shared || !stack->length)
        return stack->base ? find_node(reader, id + stack->base, depth, bases + 1, node) : 0;
    *node = segment->paths.at[stack->path - 2 + MIN(depth - stack->shared, stack->length)];
    return 0;
}

static int read_stack(struct stack_reader *reader, struct segment *segment, int64_t id,
                      unsigned bases)
{
    TRY(read_block(reader, segment, STACKS, id));
    const struct stack *stack = &segment->stacks[id - segment->first_id];
    if (!stack->path)
        return damaged(reader, table_names[STACKS], id);
    uint32_t node = 0;
    if (stack->base)
        TRY(find_node(reader, id + stack->base, stack->shared, bases + 1, &node));
    for (size_t at = stack->path - 1; at < stack->path - 1 + stack->length; at++) {
        TRY(descend(reader, segment->first_id + segment->paths.at[at], 0, &node));
        segment->paths.at[at] = (int32_t)node;
    }
    segment->ends[id - segment->first_id] = node * CUT_KINDS + stack->cut + 1;
    return 0;
}

int stack_reader_find(struct stack_reader *reader, int64_t stack_id, struct entry *entry)
{
    while (reader->open > OPEN_SEGMENTS)
        close_oldest(reader);
    struct segment *segment = segment_of(reader, stack_id);
    if (!segment)
        return damaged(reader, table_names[STACKS], stack_id);
    const uint32_t *end = &segment->ends[stack_id - segment->first_id];
    if (!*end)
        TRY(read_stack(reader, segment, stack_id, 0));
    entry->node = (*end - 1) / CUT_KINDS;
    entry->cut = (*end - 1) % CUT_KINDS;
    return 0;
}

void stack_reader_free(struct stack_reader *reader)
{
    for (int table = 0; table < TABLES; table++)
        sqlite3_finalize(reader->scans[table]);
    sqlite3_finalize(reader->read_module);
    vec_each(segment, &reader->segments)
        close_segment(segment);
    vec_free(&reader->segments);
    map_free(&reader->binaries);
    free(reader);
}

static int prepare(struct stack_reader *reader, enum table table, const char *columns)
{
    AUTO_FREE char *sql = mem_printf("SELECT each_row(id, %s) FROM %s WHERE id BETWEEN ? AND ?",
                                     columns, table_names[table]);
    return scan_prepare(reader->profile->selection.query->db, sql, &reader->scans[table],
                        reader->error);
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
    TRY(prepare(made, STACKS,
                !(profile->detail & PROFILE_STACKS) ? "cut"
                : profile->detail & PROFILE_ONLY_LEAVES
                    ? "cut, leaf_id"
                    : "cut, leaf_id, base_id, shared, callers"));
    TRY(prepare(made, FRAMES,
                profile->detail & PROFILE_LINES
                    ? "module_id, function_id, outer_id, address, source_id, line"
                    : "module_id, function_id, outer_id, address"));
    TRY(prepare(made, SYMBOLS, "name"));
    TRY(db_prepare(query->db,
                   "SELECT kind, name, path, build_id, size, mtime_ns FROM module WHERE id = ?",
                   DB_NO_VALUES, &made->read_module, query->error));
    TRY(list_segments(made, query));
    *reader = TAKE(made);
    return 0;
}
