#include "query/stacks.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/text.h"
#include "format/migration.h"
#include "format/stack_decoder.h"
#include "query/stack_cache.h"

struct frame {
    int64_t module_id, function_id, source_id;
    uint64_t address;
    uint32_t line, start_line;
};

/* What each stack needs of a frame, kept apart so that it stays in the CPU's cache. */
struct step {
    uint32_t location; /* + 1 */
    int32_t outer;     /* that frame's id, less this one's */
};

struct symbol {
    uint32_t name; /* 1 + where it starts in the segment's `texts` */
    uint32_t text;
    /* Where only functions are told apart, this saves looking the same one up for each address. */
    uint32_t location;
    bool is_inlined;
    int64_t module_id;
};

/* The frames and symbols of one segment, by id - first_id. Those not read yet are all zero. */
struct names {
    const struct read_segment *segment;
    bool has_lines;
    struct step *steps;
    struct frame *frames;
    struct symbol *symbols;
    struct buffer texts;
};

struct stack_reader {
    struct profile *profile;
    struct segment_reader segments;
    struct stack_decoder decoder;
    sqlite3_stmt *read_module;
    struct map binaries;        /* module id -> index + 1 */
    struct known_stacks *known; /* may be NULL */
};

static void free_names(void *state)
{
    struct names *names = state;
    free(names->steps);
    free(names->frames);
    free(names->symbols);
    buffer_free(&names->texts);
    free(names);
}

static struct names *new_names(const struct read_segment *segment, bool has_lines)
{
    struct names *names = NEW(struct names);
    size_t count = segment_size(segment);
    *names = (struct names){segment, has_lines, mem_zeroed(count, sizeof(*names->steps)),
                            mem_zeroed(count, sizeof(*names->frames)),
                            mem_zeroed(count, sizeof(*names->symbols))};
    return names;
}

static inline struct names *names_of(const struct stack_reader *reader,
                                     struct read_segment *segment)
{
    void **state = &segment->state[SEGMENT_FOR_NAMES];
    return *state ?: (*state = new_names(segment, reader->profile->detail & PROFILE_LINES));
}

/* A row that makes no sense is left out, and so is an error only if a sample needs it. */
static int keep_frame(void *context, sqlite3_value **columns)
{
    struct names *names = context;
    int64_t index = segment_index(names->segment, columns[0]),
            outer = sqlite3_value_int64(columns[3]);
    if (index < 0 || (outer && (__builtin_sub_overflow(outer, names->segment->first_id + index,
                                                       &names->steps[index].outer) ||
                                !names->steps[index].outer)))
        return 0;
    names->frames[index] = (struct frame){sqlite3_value_int64(columns[1]),
                                          sqlite3_value_int64(columns[2]),
                                          names->has_lines ? sqlite3_value_int64(columns[5]) : 0,
                                          sqlite3_value_int64(columns[4]),
                                          names->has_lines ? sqlite3_value_int(columns[6]) : 0,
                                          names->has_lines ? sqlite3_value_int(columns[7]) : 0};
    return 0;
}

static int keep_symbol(void *context, sqlite3_value **columns)
{
    struct names *names = context;
    int64_t index = segment_index(names->segment, columns[0]);
    if (index >= 0 && names->texts.len < INT32_MAX) {
        names->symbols[index].name = names->texts.len + 1;
        buffer_add_string(&names->texts, (const char *)sqlite3_value_text(columns[1]));
    }
    return 0;
}

/* Id 0 gives NULL. */
static int find_symbol(struct stack_reader *reader, int64_t id, struct symbol **found)
{
    struct read_segment *segment = id ? segment_reader_find(&reader->segments, id) : NULL;
    if (!segment)
        return id ? segment_reader_damaged(&reader->segments, "symbol", id) : 0;
    struct names *names = names_of(reader, segment);
    struct symbol *symbol = &names->symbols[id - segment->first_id];
    if (!symbol->text) {
        TRY(segment_reader_load(&reader->segments, segment, SEGMENT_SYMBOLS, id, keep_symbol,
                                names));
        if (!symbol->name)
            return segment_reader_damaged(&reader->segments, "symbol", id);
        const char *name = names->texts.at + symbol->name - 1;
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
    int found = db_step(row, reader->segments.error);
    if (found <= 0)
        return found ?: segment_reader_damaged(&reader->segments, "module", id);
    struct selection *selection = &reader->profile->selection;
    const char *kind = db_column_text(row, 0);
    struct binary binary = {selection_keep(selection, row, 1),
                            selection_keep(selection, row, 2),
                            selection_keep(selection, row, 3),
                            sqlite3_column_int64(row, 4),
                            sqlite3_column_int64(row, 5),
                            .is_file = strcmp(kind, "file") == 0,
                            .is_kernel = strcmp(kind, "kernel") == 0,
                            .is_source = strcmp(kind, "source") == 0,
                            .is_anonymous = strcmp(kind, "anonymous") == 0,
                            .language = language_find(db_column_text(row, 6))};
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

/* Returns the index of a location, or a failure. */
static int find_location(struct stack_reader *reader, const struct frame *frame, bool is_inlined)
{
    struct profile *profile = reader->profile;
    struct symbol *function = NULL, *source = NULL;
    TRY(find_symbol(reader, frame->function_id, &function));
    if (function && function->module_id == frame->module_id && function->is_inlined == is_inlined)
        return (int)function->location;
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
                                .start_line = frame->start_line,
                                .address = frame->address};
    if (module->is_source)
        location.language = module->language;
    else
        location.is_runtime =
            module->language ||
            (module->is_anonymous &&
             (!function || text_equal(profile_text(profile, module->name), "[anon]")));
    uint32_t index = profile_add_location(profile, location);
    if (function && !(profile->detail & (PROFILE_LINES | PROFILE_ADDRESSES)))
        *function =
            (struct symbol){function->name, function->text, index, is_inlined, frame->module_id};
    if (reader->known)
        known_stacks_add_function(reader->known, index,
                                  &(struct function_ids){frame->module_id, frame->function_id,
                                                         frame->address, is_inlined});
    return (int)index;
}

static int find_function(void *reader, const struct function_ids *ids)
{
    return find_location(reader,
                         &(struct frame){ids->module_id, ids->function_id, .address = ids->address},
                         ids->is_inlined);
}

static int locate(struct stack_reader *reader, struct read_segment *segment, int64_t id)
{
    struct names *names = segment->state[SEGMENT_FOR_NAMES];
    TRY(segment_reader_load(&reader->segments, segment, SEGMENT_FRAMES, id, keep_frame, names));
    const struct frame *frame = &names->frames[id - segment->first_id];
    struct step *step = &names->steps[id - segment->first_id];
    if (!frame->module_id)
        return segment_reader_damaged(&reader->segments, "frame", id);
    int location = find_location(reader, frame, step->outer);
    TRY(location);
    step->location = location + 1;
    return 0;
}

/* Moves `node` down through the functions that a frame is inlined into, and then through it. */
static int descend_inlined(struct stack_reader *reader, int64_t id, unsigned nesting,
                           uint32_t *node)
{
    struct read_segment *segment = segment_reader_find(&reader->segments, id);
    if (!segment || nesting > STACK_MAX_INLINED)
        return segment_reader_damaged(&reader->segments, "frame", id);
    const struct step *step = &names_of(reader, segment)->steps[id - segment->first_id];
    if (!step->location)
        TRY(locate(reader, segment, id));
    if (step->outer)
        TRY(descend_inlined(reader, id + step->outer, nesting + 1, node));
    *node = profile_add_child(reader->profile, *node, step->location - 1);
    return 0;
}

static int descend(void *reader, int64_t frame_id, uint32_t *node)
{
    return descend_inlined(reader, frame_id, 0, node);
}

int stack_reader_find(struct stack_reader *reader, int64_t stack_id, struct entry *entry)
{
    int is_known = reader->known ? known_stacks_find(reader->known, stack_id, entry) : 0;
    if (is_known)
        return MIN(is_known, 0);
    TRY(stack_decoder_read(&reader->decoder, stack_id, &entry->node, &entry->cut));
    if (reader->known)
        known_stacks_add(reader->known, stack_id, entry);
    return 0;
}

int stack_reader_use_cache(struct stack_reader *reader)
{
    return known_stacks_new(reader->profile, &reader->segments, find_function, reader,
                            &reader->known);
}

int stack_reader_share(const struct stack_reader *reader)
{
    return reader->known ? known_stacks_share(reader->known) : 0;
}

void stack_reader_free(struct stack_reader *reader)
{
    segment_reader_release(&reader->segments);
    sqlite3_finalize(reader->read_module);
    map_free(&reader->binaries);
    known_stacks_free(reader->known);
    free(reader);
}

int stack_reader_new(struct profile *profile, struct stack_reader **reader)
{
    const struct query *query = profile->selection.query;
    CLEANUP(stack_reader_freep) struct stack_reader *made = NEW(struct stack_reader);
    made->profile = profile;
    made->segments = (struct segment_reader){query->db, query->error,
                                             .free_state[SEGMENT_FOR_NAMES] = free_names};
    made->decoder = (struct stack_decoder){&made->segments,
                                           !(profile->detail & PROFILE_STACKS)     ? STACK_ONLY_CUT
                                           : profile->detail & PROFILE_ONLY_LEAVES ? STACK_ONLY_LEAF
                                                                                   : STACK_WHOLE,
                                           descend, made};
    TRY(stack_decoder_begin(&made->decoder));
    int has_start_lines = format_has_start_lines(query->db, query->error);
    TRY(has_start_lines);
    AUTO_FREE char *columns = mem_printf("module_id, function_id, outer_id, address%s",
                                         !(profile->detail & PROFILE_LINES) ? ""
                                         : has_start_lines ? ", source_id, line, start_line"
                                                           : ", source_id, line, 0");
    TRY(segment_reader_select(&made->segments, SEGMENT_FRAMES, columns));
    TRY(segment_reader_select(&made->segments, SEGMENT_SYMBOLS, "name"));
    TRY(format_prepare(
        query->db,
        "SELECT kind, name, path, build_id, size, mtime_ns, runtime FROM module WHERE id = ?",
        DB_NO_VALUES, &made->read_module, query->error));
    TRY(segment_reader_list(&made->segments, profile->selection.recording.message.id));
    *reader = TAKE(made);
    return 0;
}
