#include "store/segment.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "store/bulk.h"

enum {
    ID_RANGE = 1 << 20,
    MAX_NODES = 380000, /* just short of where their table doubles */
    MAX_ADDRESSES = 95000,
    MAX_MODULES = 16384,
    MAX_SET_MAPPINGS = 1 << 18, /* several times what one process can have */
    MAX_SYMBOL_BYTES = 32 << 20,
};

/* A segment is found to be full only after the stack that fills it. */
_Static_assert(MAX_NODES + UINT16_MAX < 1 << STACK_NODE_BITS, "a node must fit its place in a key");

static const int64_t usual_reordering = SECOND; /* among samples, as is usual */
static const char *const kind_names[MODULE_KINDS] = {
    [MODULE_FILE] = "file",           [MODULE_VDSO] = "vdso",
    [MODULE_KERNEL] = "kernel",       [MODULE_KERNEL_FUNCTION] = "kernel",
    [MODULE_GENERATED] = "anonymous", [MODULE_GENERATED_VIEW] = "anonymous",
    [MODULE_DUMP_VIEW] = "anonymous", [MODULE_STUB] = "anonymous",
    [MODULE_LABEL] = "unknown",       [MODULE_UNKNOWN] = "unknown",
    [MODULE_APP_FUNCTION] = "source", [MODULE_APP_BUILTIN] = "source",
};

struct segment *segment_new(struct writer *writer, int64_t recording_id)
{
    struct segment *segment = NEW(struct segment);
    segment->writer = writer;
    segment->recording_id = recording_id;
    segment->first_id = writer->next_id;
    segment->opened = clock_monotonic();
    writer->next_id += ID_RANGE;
    return segment;
}

static int64_t id_of(const struct segment *segment, uint32_t number)
{
    return number ? segment->first_id + number - 1 : 0;
}

static int64_t last_id(const struct segment *segment)
{
    return id_of(segment, MAX(MAX(segment->stacks.count, segment->frames.len),
                              MAX(segment->symbols.items.len, 1)));
}

void segment_free(struct segment *segment)
{
    if (!segment)
        return;
    /* Small ids make small rows, so give back what was not needed. */
    if (segment->writer->next_id == segment->first_id + ID_RANGE)
        segment->writer->next_id = last_id(segment) + 1;
    vec_each(module, &segment->modules) {
        free(module->name);
        free(module->path);
        free(module->build_id);
    }
    vec_free(&segment->modules);
    vec_free(&segment->frames);
    stack_encoder_release(&segment->stacks);
    intern_free(&segment->symbols);
    map_free(&segment->module_numbers);
    map_free(&segment->frame_numbers);
    mapping_sets_release(&segment->mapping_sets);
    vec_free(&segment->new_stacks);
    buffer_free(&segment->callers);
    vec_free(&segment->changed_frames);
    vec_free(&segment->nameless);
    vec_each(code, &segment->unmapped)
        module_unref(code->at.module);
    vec_free(&segment->unmapped);
    free(segment->notice);
    free(segment);
}

static bool exceeds(const struct segment *segment, unsigned percent)
{
    return MAX(segment->stacks.introduced_by.len, segment->stacks.count) * 100 >=
               (size_t)MAX_NODES * percent ||
           segment->frame_numbers.count * 100 >= (size_t)MAX_ADDRESSES * percent ||
           segment->frames.len * 100 >= (size_t)ID_RANGE / 2 * percent ||
           segment->modules.len * 100 >= (size_t)MAX_MODULES * percent ||
           segment->mapping_sets.size * 100 >= (size_t)MAX_SET_MAPPINGS * percent ||
           segment->symbols.bytes * 100 >= (size_t)MAX_SYMBOL_BYTES * percent;
}

bool segment_is_full(const struct segment *segment)
{
    return exceeds(segment, 100);
}

bool segment_is_stale(const struct segment *segment, int64_t now)
{
    const struct writer *writer = segment->writer;
    return exceeds(segment, 90) || now - segment->opened > (writer->segment_ns ?: HOUR) ||
           (writer->segment_bytes && segment->bytes > writer->segment_bytes);
}

static uint32_t add_module(struct segment *segment, enum module_kind kind, const char *path)
{
    char *escaped = path_escape(path);
    /* Named for their whole paths, files such as __init__.py stay apart. */
    bool is_source = module_traits[kind].frame_kind == FRAME_APP;
    vec_add(&segment->modules, {.id = ++segment->writer->last_module_id,
                                .kind = kind,
                                .name = mem_strdup(is_source ? escaped : text_basename(escaped)),
                                .path = escaped,
                                .changed = true});
    segment->changed = true;
    return segment->modules.len;
}

/* The functions of one source file share a row. */
static uint32_t source_number(struct segment *segment, const struct module *function)
{
    /* No module's serial comes near these keys. */
    uint64_t language = ~(uintptr_t)function->language;
    uint64_t hash = intern_hash(function->path, strlen(function->path));
    if (!map_get(&segment->module_numbers, language, hash))
        map_put(&segment->module_numbers, language, hash,
                add_module(segment, function->kind, function->path));
    return map_get(&segment->module_numbers, language, hash);
}

static uint32_t module_number(struct segment *segment, struct module *module)
{
    /* The many modules of ours that stand for the same thing at different times share a row. */
    if (module_frame_kind(module) == FRAME_KERNEL)
        return segment_add_owner(segment, MODULE_KERNEL, module->path, NULL);
    if (module->kind == MODULE_LABEL)
        return segment_add_owner(segment, MODULE_LABEL, module->path, NULL);
    if (module->kind == MODULE_STUB)
        return segment_add_owner(segment, MODULE_GENERATED, module->path, module->language);
    if (module_frame_kind(module) == FRAME_APP)
        return source_number(segment, module);
    module = module_whole(module);
    uint32_t number = map_get(&segment->module_numbers, module->serial, 0);
    if (number)
        return number;
    number = add_module(segment, module->kind, module->path);
    map_put(&segment->module_numbers, module->serial, 0, number);
    if (module_has_file(module)) {
        vec_last(&segment->modules)->size = module->file.size;
        vec_last(&segment->modules)->mtime_ns = module->file.mtime_ns;
        vec_add(&segment->nameless, {{module, 0}, number, 0});
    } else if (module->kind == MODULE_GENERATED && module->root < 0) { /* so its /tmp is ours */
        vec_last(&segment->modules)->map_pid = module->generated.map_pid;
        vec_last(&segment->modules)->map_uid = module->user.uid;
    }
    return number;
}

int64_t segment_add_module(struct segment *segment, struct module *module)
{
    uint32_t number = module_number(segment, module);
    return segment->modules.at[number - 1].id;
}

uint32_t segment_add_owner(struct segment *segment, enum module_kind kind, const char *raw_name,
                           const char *runtime)
{
    /* No module has serial 0, which leaves that key for these. */
    uint64_t hash = intern_hash(raw_name, strlen(raw_name)) ^ (uintptr_t)runtime;
    if (*raw_name && !map_get(&segment->module_numbers, 0, hash)) {
        map_put(&segment->module_numbers, 0, hash, add_module(segment, kind, raw_name));
        vec_last(&segment->modules)->runtime = runtime;
    }
    return map_get(&segment->module_numbers, 0, hash);
}

void segment_note_damaged_dump(struct segment *segment, const char *raw_path)
{
    AUTO_FREE char *path = path_escape(raw_path);
    free(segment->notice);
    segment->notice = mem_printf("%.300s is damaged, so the code that it describes has no names; "
                                 "restart its process, with room on that disk",
                                 path);
    segment->changed = true;
}

static uint32_t drop_name(struct segment *segment)
{
    segment->dropped_names++;
    segment->writer->losses[LOSS_NAMES]++;
    segment->changed = true;
    return 0;
}

uint32_t segment_add_symbol(struct segment *segment, const char *raw_name)
{
    if (!*raw_name)
        return 0;
    if (segment->symbols.items.len >= ID_RANGE ||
        segment->symbols.bytes > 4 * (size_t)MAX_SYMBOL_BYTES)
        return drop_name(segment);
    return intern_clean(&segment->symbols, raw_name);
}

void segment_touch_frame(struct segment *segment, uint32_t frame)
{
    if (!segment->frames.at[frame - 1].changed)
        vec_add(&segment->changed_frames, frame);
    segment->frames.at[frame - 1].changed = segment->changed = true;
}

static uint32_t add_frame(struct segment *segment, struct segment_frame frame)
{
    frame.changed = false;
    vec_add(&segment->frames, frame);
    segment_touch_frame(segment, segment->frames.len);
    return segment->frames.len;
}

uint32_t segment_add_inlined(struct segment *segment, struct segment_frame frame)
{
    frame.is_outer = true;
    frame.foreign_id = 0;
    /* The rest of the range is kept for addresses, which cannot do without a frame. */
    return segment->frames.len < ID_RANGE - 2 * MAX_ADDRESSES ? add_frame(segment, frame)
                                                              : drop_name(segment);
}

/* A file may have got its row before it was found to be an interpreter. */
static void note_language(struct segment *segment, struct module *module)
{
    uint32_t number = module_number(segment, module);
    struct segment_module *row = &segment->modules.at[number - 1];
    row->changed |= !row->runtime;
    row->runtime = module_whole(module)->language;
}

static uint32_t frame_number(struct segment *segment, struct code_address at)
{
    if (module_whole(at.module)->language)
        note_language(segment, at.module);
    uint32_t number = map_get(&segment->frame_numbers, at.module->serial, at.offset);
    if (number)
        return number;
    uint32_t module = module_number(segment, at.module);
    struct segment_frame frame = {at.offset, segment->last_ns, module};
    if (module_is_named_late(at.module)) {
        AUTO_FREE char *name =
            mem_printf("%s+0x%" PRIx64, at.module->path, generated_region(at.offset));
        frame.function = segment_add_symbol(segment, name);
        frame.address = generated_address(at.offset);
    }
    number = add_frame(segment, frame);
    map_put(&segment->frame_numbers, at.module->serial, at.offset, number);
    vec_add(&segment->nameless, {{at.module, frame.address}, module, number});
    return number;
}

static struct frame_key key_of(const struct code_address *frame)
{
    return (struct frame_key){frame->module->serial, frame->offset};
}

static void add_new_stack(struct segment *segment, const struct code_address *frames, size_t count,
                          const struct stack_path *path, enum cut cut)
{
    struct new_stack stack = {
        .base = path->base, .shared = path->shared, .cut = cut, .callers = segment->callers.len};
    for (size_t depth = path->shared; depth + 1 < count; depth++)
        stack_add_caller(&segment->callers, stack.callers,
                         id_of(segment, frame_number(segment, frames[count - 1 - depth])));
    buffer_add_value(&segment->callers, char, 0);
    stack.leaf = frame_number(segment, frames[0]);
    vec_add(&segment->new_stacks, stack);
}

int64_t segment_add_stack(struct segment *segment, const struct code_address *frames, size_t count,
                          enum cut cut, int64_t time_ns)
{
    segment->first_ns = segment->first_ns ? MIN(segment->first_ns, time_ns) : time_ns;
    segment->last_ns = MAX(segment->last_ns, time_ns);
    segment->changed = true;

    struct stack_path path = {0};
    for (const struct code_address *frame = frames + count - 1; frame > frames; frame--)
        stack_encoder_step(&segment->stacks, &path, key_of(frame));
    uint32_t stack = stack_encoder_end(&segment->stacks, &path, key_of(frames), cut);
    if (path.is_new)
        add_new_stack(segment, frames, count, &path, cut);
    for (size_t i = 0; time_ns < segment->last_ns - usual_reordering && i < count; i++) {
        uint32_t number = frame_number(segment, frames[i]);
        struct segment_frame *frame = &segment->frames.at[number - 1];
        frame->first_ns = MIN(frame->first_ns, time_ns);
    }
    return id_of(segment, stack);
}

int64_t segment_oldest_change(const struct segment *segment)
{
    int64_t oldest = INT64_MAX;
    vec_each(number, &segment->changed_frames)
        oldest = MIN(oldest, segment->frames.at[*number - 1].first_ns - usual_reordering);
    return oldest;
}

static struct db_value reference(const struct segment *segment, uint32_t number)
{
    return db_optional(id_of(segment, number), 0);
}

void segment_write(struct segment *segment)
{
    struct writer *writer = segment->writer;
    if (!segment->changed)
        return;
    uint64_t before = writer->bytes;
    writer_add(writer, "REPLACE INTO segment VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
               DB_VALUES(db_integer(segment->first_id), db_integer(last_id(segment)),
                         db_integer(segment->recording_id), db_integer(segment->first_ns),
                         db_integer(segment->last_ns), db_integer(writer->last_process_id),
                         db_integer(segment->is_supplement),
                         db_text(segment->awaited ? writer->boot_id : NULL)));
    vec_each(module, &segment->modules)
        if (module->changed)
            writer_add(writer, "REPLACE INTO module VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       DB_VALUES(db_integer(module->id), db_integer(segment->recording_id),
                                 db_text(kind_names[module->kind]), db_text(module->name),
                                 db_text(module->path), db_text(module->build_id),
                                 db_optional(module->size, 0), db_optional(module->mtime_ns, 0),
                                 db_integer(segment->first_id), db_text(module->runtime),
                                 db_optional(module->map_pid, 0),
                                 module->map_pid ? db_integer(module->map_uid) : db_text(NULL)));
    if (segment->notice)
        writer_add_notice(writer, segment->recording_id, segment->notice);
    if (segment->dropped_names)
        writer_add_loss(writer, segment->recording_id,
                        (struct loss_row){segment->last_ns ?: clock_unix(), segment->dropped_names,
                                          LOSS_NAMES});
    mapping_sets_write(segment);
    AUTO_BULK symbols = {writer, "symbol"}, frames = {writer, "frame"}, stacks = {writer, "stack"};
    for (size_t number = segment->symbols_written + 1; number <= segment->symbols.items.len;
         number++)
        bulk_add(&symbols, DB_VALUES(reference(segment, number),
                                     db_text(intern_get(&segment->symbols, number))));
    vec_each(number, &segment->changed_frames) {
        const struct segment_frame *frame = &segment->frames.at[*number - 1];
        bulk_add(&frames,
                 DB_VALUES(db_integer(frame->foreign_id ?: id_of(segment, *number)),
                           db_integer(segment->modules.at[frame->module - 1].id),
                           db_integer((int64_t)frame->address), reference(segment, frame->function),
                           reference(segment, frame->source), db_optional(frame->line, 0),
                           reference(segment, frame->outer), db_integer(frame->is_outer),
                           db_optional(frame->start_line, 0)));
    }
    uint32_t number = segment->stacks.count - segment->new_stacks.len;
    vec_each(stack, &segment->new_stacks) {
        struct stack_row row = {.id = id_of(segment, ++number),
                                .leaf_id = id_of(segment, stack->leaf),
                                .base_id = id_of(segment, stack->base),
                                .cut = stack->cut,
                                .shared = stack->shared,
                                .callers = segment->callers.at + stack->callers};
        bulk_add(&stacks, STACK_ROW_VALUES(row));
    }
    segment->written_bytes = writer->bytes - before;
}

void segment_committed(struct segment *segment)
{
    if (!segment->changed)
        return;
    vec_each(module, &segment->modules)
        module->changed = false;
    vec_each(number, &segment->changed_frames)
        segment->frames.at[*number - 1].changed = false;
    mapping_sets_committed(&segment->mapping_sets);
    segment->symbols_written = segment->symbols.items.len;
    segment->bytes += segment->written_bytes;
    segment->is_stored_as_pending = segment->awaited;
    segment->dropped_names = 0;
    free(TAKE(segment->notice));
    segment->changed_frames.len = segment->new_stacks.len = 0;
    buffer_truncate(&segment->callers, 0);
    segment->changed = false;
}
