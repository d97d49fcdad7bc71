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
struct coder {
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

static void add(struct coder *coder, enum statement which, struct db_values values)
{
    db_bind(coder->statements[which], values);
    coder->result = coder->result ?: db_step(coder->statements[which], coder->error);
}

static struct db_value id_of(const struct coder *coder, uint64_t number)
{
    return db_optional(number ? coder->before.code + (int64_t)number : 0, 0);
}

static struct db_value text_of(const struct coder *coder, uint32_t text)
{
    return db_text(profile_text_or_null(coder->profile, text));
}

static struct db_value module_id(struct coder *coder, uint32_t index)
{
    const struct binary *binary = &coder->profile->binaries.at[index];
    struct db_value id = db_integer(coder->before.module + 1 + index);
    if (!map_get(&coder->modules, index, 0))
        add(coder, ADD_MODULE,
            DB_VALUES(id, db_integer(coder->profile->summary.recording->id),
                      db_text(binary->is_file     ? "file"
                              : binary->is_kernel ? "kernel"
                                                  : "unknown"),
                      text_of(coder, binary->name), text_of(coder, binary->path),
                      text_of(coder, binary->build_id), db_optional(binary->size, 0),
                      db_optional(binary->mtime_ns, 0), id_of(coder, 1)));
    map_put(&coder->modules, index, 0, 1);
    return id;
}

static struct db_value symbol_id(struct coder *coder, uint32_t text)
{
    if (text && !map_get(&coder->symbols, text, 0)) {
        map_put(&coder->symbols, text, 0, coder->symbols.count + 1);
        add(coder, ADD_SYMBOL, DB_VALUES(id_of(coder, coder->symbols.count), text_of(coder, text)));
    }
    return id_of(coder, map_get(&coder->symbols, text, 0));
}

static uint64_t frame_number(struct coder *coder, uint32_t node, bool is_outer)
{
    const struct location *location = profile_location(coder->profile, node);
    uint32_t parent = coder->profile->nodes.at[node].parent;
    uint64_t outer = location->is_inlined && parent ? frame_number(coder, parent, true) : 0,
             key = outer << 1 | is_outer;
    if (!map_get(&coder->frames, (uintptr_t)location, key)) {
        map_put(&coder->frames, (uintptr_t)location, key, coder->frames.count + 1);
        add(coder, ADD_FRAME,
            DB_VALUES(id_of(coder, coder->frames.count), module_id(coder, location->binary),
                      db_integer((int64_t)location->address), symbol_id(coder, location->function),
                      symbol_id(coder, location->source), db_optional(location->line, 0),
                      id_of(coder, outer), db_integer(is_outer)));
    }
    return map_get(&coder->frames, (uintptr_t)location, key);
}

static uint32_t caller_of(const struct profile *profile, uint32_t node)
{
    while (node && profile_location(profile, node)->is_inlined)
        node = profile->nodes.at[node].parent;
    return profile->nodes.at[node].parent;
}

static int64_t frame_id(struct coder *coder, uint32_t node)
{
    return id_of(coder, frame_number(coder, node, false)).integer;
}

static uint32_t add_stack(struct coder *coder, const struct entry *entry)
{
    coder->callers.len = 0;
    for (uint32_t node = entry->node; (node = caller_of(coder->profile, node));)
        vec_add(&coder->callers, node);
    struct stack_path path = {0};
    for (size_t i = coder->callers.len; i--;)
        stack_encoder_step(&coder->encoder, &path, (struct frame_key){0, coder->callers.at[i]});
    uint32_t number =
        stack_encoder_end(&coder->encoder, &path, (struct frame_key){0, entry->node}, entry->cut);

    AUTO_BUFFER callers = {0};
    for (size_t i = coder->callers.len - path.shared; i--;)
        stack_add_caller(&callers, 0, frame_id(coder, coder->callers.at[i]));
    struct stack_row row = {.id = id_of(coder, number).integer,
                            .leaf_id = frame_id(coder, entry->node),
                            .base_id = id_of(coder, path.base).integer,
                            .cut = entry->cut,
                            .shared = path.shared,
                            .callers = buffer_text(&callers)};
    add(coder, ADD_STACK, STACK_ROW_VALUES(row));
    return number;
}

static int64_t stack_id(struct coder *coder, const struct entry *entry)
{
    if (!map_get(&coder->stacks, entry->node, entry->cut))
        map_put(&coder->stacks, entry->node, entry->cut, add_stack(coder, entry));
    return id_of(coder, map_get(&coder->stacks, entry->node, entry->cut)).integer;
}

static void coder_release(struct coder *coder)
{
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(coder->statements[i]);
    map_free(&coder->modules);
    map_free(&coder->symbols);
    map_free(&coder->frames);
    map_free(&coder->stacks);
    stack_encoder_release(&coder->encoder);
    vec_free(&coder->callers);
}

int excerpt_write_samples(sqlite3 *db, const struct profile *profile, struct excerpt_ids *ids,
                          struct error *error)
{
    static const char *const sql[STATEMENTS] = {
        [ADD_MODULE] = "INSERT INTO module VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [ADD_SYMBOL] = "INSERT INTO symbol VALUES (?, ?)",
        [ADD_FRAME] = "INSERT INTO frame VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [ADD_STACK] = "INSERT INTO stack VALUES (?, ?, ?, ?, ?, ?)",
        [ADD_SAMPLE] = "INSERT INTO sample VALUES (?, ?, ?, ?, ?, ?)",
        [ADD_SEGMENT] = "INSERT INTO segment VALUES (?, ?, ?, ?, ?, 1 << 62, 0, NULL)",
    };
    CLEANUP(coder_release)
    struct coder coder = {profile, *ids, .error = error};
    for (int i = 0; i < STATEMENTS; i++)
        TRY(db_prepare(db, sql[i], DB_NO_VALUES, &coder.statements[i], error));
    const struct selection *selection = &profile->selection;
    vec_each(entry, &profile->entries) {
        struct stored_sample sample = {.time_ns = entry->time_ns,
                                       .stack_id = stack_id(&coder, entry),
                                       .task_id = selection->tasks.at[entry->task].id,
                                       .weight = entry->weight,
                                       .cpu = entry->cpu};
        add(&coder, ADD_SAMPLE,
            SAMPLE_ROW_VALUES(selection->channel_id, selection->period, sample));
        TRY(coder.result);
    }
    /* They refer to each other, but have the same times and so expire together. */
    size_t count = MAX(MAX(coder.stacks.count, coder.frames.count), coder.symbols.count);
    for (size_t done = 0; done < count; done += SEGMENT_IDS)
        add(&coder, ADD_SEGMENT,
            DB_VALUES(id_of(&coder, done + 1), id_of(&coder, MIN(done + SEGMENT_IDS, count)),
                      db_integer(profile->summary.recording->id),
                      db_integer(profile->entries.at->time_ns),
                      db_integer(vec_last(&profile->entries)->time_ns)));
    ids->code += (int64_t)count;
    ids->module += (int64_t)profile->binaries.len;
    return coder.result;
}
