#include "export/excerpt_code.h"

#include "format/sample_cursor.h"
#include "format/stack_encoder.h"

enum { SEGMENT_IDS = 1 << 20 };
enum statement {
    ADD_MODULE,
    ADD_SYMBOL,
    ADD_FRAME,
    ADD_STACK,
    ADD_SAMPLE,
    ADD_SEGMENT,
    STATEMENTS
};

/* Things are numbered from 1, and their ids follow those of the events before. */
struct writer {
    const struct profile *profile;
    struct excerpt_ids before;
    sqlite3_stmt *statements[STATEMENTS];
    struct error *error;
    int result;
    struct map modules, symbols, frames;
    struct map stacks; /* (node, cut) -> number, which saves walking a stack again */
    struct stack_encoder encoder;
    VEC(uint32_t) callers;
};

static void add(struct writer *writer, enum statement which, struct db_values values)
{
    db_bind(writer->statements[which], values);
    writer->result = writer->result ?: db_step(writer->statements[which], writer->error);
}

static struct db_value id_of(const struct writer *writer, uint64_t number)
{
    return db_optional(number ? writer->before.code + (int64_t)number : 0, 0);
}

static struct db_value text_of(const struct writer *writer, uint32_t text)
{
    return db_text(profile_text_or_null(writer->profile, text));
}

static const char *kind_of(const struct binary *binary)
{
    return binary->is_file        ? "file"
           : binary->is_kernel    ? "kernel"
           : binary->is_source    ? "source"
           : binary->is_anonymous ? "anonymous"
                                  : "unknown";
}

static struct db_value module_id(struct writer *writer, uint32_t index)
{
    const struct binary *binary = &writer->profile->binaries.at[index];
    struct db_value id = db_integer(writer->before.module + 1 + index);
    if (!map_get(&writer->modules, index, 0))
        add(writer, ADD_MODULE,
            DB_VALUES(id, db_integer(writer->profile->summary.recording->id),
                      db_text(kind_of(binary)), text_of(writer, binary->name),
                      text_of(writer, binary->path), text_of(writer, binary->build_id),
                      db_optional(binary->size, 0), db_optional(binary->mtime_ns, 0),
                      id_of(writer, 1), db_text(language_name(binary->language))));
    map_put(&writer->modules, index, 0, 1);
    return id;
}

static struct db_value symbol_id(struct writer *writer, uint32_t text)
{
    if (text && !map_get(&writer->symbols, text, 0)) {
        map_put(&writer->symbols, text, 0, writer->symbols.count + 1);
        add(writer, ADD_SYMBOL,
            DB_VALUES(id_of(writer, writer->symbols.count), text_of(writer, text)));
    }
    return id_of(writer, map_get(&writer->symbols, text, 0));
}

/* What a perf map has missed counts as a runtime's own only for as long as it has no name. */
static uint32_t function_of(const struct profile *profile, const struct location *location)
{
    const struct binary *binary = &profile->binaries.at[location->binary];
    bool is_missed = location->is_runtime && binary->is_anonymous && !binary->language &&
                     strcmp(profile_text(profile, binary->name), "[anon]") != 0;
    return is_missed ? 0 : location->function;
}

static uint64_t frame_number(struct writer *writer, uint32_t node, bool is_outer)
{
    const struct location *location = profile_location(writer->profile, node);
    uint32_t parent = writer->profile->nodes.at[node].parent;
    uint64_t outer = location->is_inlined && parent ? frame_number(writer, parent, true) : 0,
             key = outer << 1 | is_outer;
    if (!map_get(&writer->frames, (uintptr_t)location, key)) {
        map_put(&writer->frames, (uintptr_t)location, key, writer->frames.count + 1);
        add(writer, ADD_FRAME,
            DB_VALUES(id_of(writer, writer->frames.count), module_id(writer, location->binary),
                      db_integer((int64_t)location->address),
                      symbol_id(writer, function_of(writer->profile, location)),
                      symbol_id(writer, location->source), db_optional(location->line, 0),
                      id_of(writer, outer), db_integer(is_outer),
                      db_optional(location->start_line, 0)));
    }
    return map_get(&writer->frames, (uintptr_t)location, key);
}

static uint32_t caller_of(const struct profile *profile, uint32_t node)
{
    while (node && profile_location(profile, node)->is_inlined)
        node = profile->nodes.at[node].parent;
    return profile->nodes.at[node].parent;
}

static int64_t frame_id(struct writer *writer, uint32_t node)
{
    return id_of(writer, frame_number(writer, node, false)).integer;
}

static uint32_t add_stack(struct writer *writer, const struct entry *entry)
{
    writer->callers.len = 0;
    for (uint32_t node = entry->node; (node = caller_of(writer->profile, node));)
        vec_add(&writer->callers, node);
    struct stack_path path = {0};
    for (size_t i = writer->callers.len; i--;)
        stack_encoder_step(&writer->encoder, &path, (struct frame_key){0, writer->callers.at[i]});
    uint32_t number =
        stack_encoder_end(&writer->encoder, &path, (struct frame_key){0, entry->node}, entry->cut);

    AUTO_BUFFER callers = {0};
    for (size_t i = writer->callers.len - path.shared; i--;)
        stack_add_caller(&callers, 0, frame_id(writer, writer->callers.at[i]));
    struct stack_row row = {.id = id_of(writer, number).integer,
                            .leaf_id = frame_id(writer, entry->node),
                            .base_id = id_of(writer, path.base).integer,
                            .cut = entry->cut,
                            .shared = path.shared,
                            .callers = buffer_text(&callers)};
    add(writer, ADD_STACK, STACK_ROW_VALUES(row));
    return number;
}

static int64_t stack_id(struct writer *writer, const struct entry *entry)
{
    if (!map_get(&writer->stacks, entry->node, entry->cut))
        map_put(&writer->stacks, entry->node, entry->cut, add_stack(writer, entry));
    return id_of(writer, map_get(&writer->stacks, entry->node, entry->cut)).integer;
}

static void writer_release(struct writer *writer)
{
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(writer->statements[i]);
    map_free(&writer->modules);
    map_free(&writer->symbols);
    map_free(&writer->frames);
    map_free(&writer->stacks);
    stack_encoder_release(&writer->encoder);
    vec_free(&writer->callers);
}

int excerpt_write_samples(sqlite3 *db, const struct profile *profile, struct excerpt_ids *ids,
                          struct error *error)
{
    static const char *const sql[STATEMENTS] = {
        [ADD_MODULE] = "INSERT INTO module VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
        [ADD_SYMBOL] = "INSERT INTO symbol VALUES (?, ?)",
        [ADD_FRAME] = "INSERT INTO frame VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [ADD_STACK] = "INSERT INTO stack VALUES (?, ?, ?, ?, ?, ?)",
        [ADD_SAMPLE] = "INSERT INTO sample VALUES (?, ?, ?, ?, ?, ?)",
        [ADD_SEGMENT] = "INSERT INTO segment VALUES (?, ?, ?, ?, ?, 1 << 62, 0, NULL)",
    };
    CLEANUP(writer_release)
    struct writer writer = {profile, *ids, .error = error};
    for (int i = 0; i < STATEMENTS; i++)
        TRY(db_prepare(db, sql[i], DB_NO_VALUES, &writer.statements[i], error));
    const struct selection *selection = &profile->selection;
    vec_each(entry, &profile->entries) {
        struct stored_sample sample = {.time_ns = entry->time_ns,
                                       .stack_id = stack_id(&writer, entry),
                                       .task_id = selection->tasks.at[entry->task].id,
                                       .weight = entry->weight,
                                       .cpu = entry->cpu};
        add(&writer, ADD_SAMPLE,
            SAMPLE_ROW_VALUES(selection->channel_id, selection->period, sample));
        TRY(writer.result);
    }
    /* They refer to each other, but have the same times and so expire together. */
    size_t count = MAX(MAX(writer.stacks.count, writer.frames.count), writer.symbols.count);
    for (size_t done = 0; done < count; done += SEGMENT_IDS)
        add(&writer, ADD_SEGMENT,
            DB_VALUES(id_of(&writer, done + 1), id_of(&writer, MIN(done + SEGMENT_IDS, count)),
                      db_integer(profile->summary.recording->id),
                      db_integer(profile->entries.at->time_ns),
                      db_integer(vec_last(&profile->entries)->time_ns)));
    ids->code += (int64_t)count;
    ids->module += (int64_t)profile->binaries.len;
    return writer.result;
}
