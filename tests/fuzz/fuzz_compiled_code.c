/*
 * The memory of HotSpot or V8, nearly as it should be, through its readers; their answers, nearly
 * as they were, into the daemon's caches; and a stack through that code.
 */
#include <sys/mman.h>

#include "base/text.h"
#include "fuzz/image.h"
#include "inspect/child/app_code.h"
#include "pipeline/compiled_frames.h"
#include "runtime/hotspot/structures.h"
#include "runtime/runtime.h"
#include "runtime/v8/fingerprint.h"

enum { CODE_SIZE = 128, STACK_BASE = 1 << 20, STACK_WORDS = 48, ROUNDS = 4 };

/* What a stack is likely to hold. */
struct built {
    uint64_t code, function, bytecode;
};

static uint64_t add_text(struct image *image, const char *text)
{
    uint64_t address = image->bytes.len;
    buffer_add_string(&image->bytes, text);
    buffer_add(&image->bytes, (char[8]){0}, -image->bytes.len % 8);
    return address;
}

static uint64_t add_filled(struct image *image, uint64_t offset, unsigned most, size_t *size)
{
    uint64_t object = add_object(image);
    *size = fill(image, object + offset, most);
    return object;
}

/* Each field gets the next word of its type, and each type a size that has room for them all. */
static void add_hotspot_tables(struct image *image, uint64_t root, struct hotspot_structures *at)
{
    struct buffer tables[2] = {{0}};
    uint64_t next[2] = {0};
#define ROW(name, first, last, type, field)                                                     \
    if (image->version >= (first) && image->version <= (last)) {                                \
        bool is_blob = text_starts(#name, "blob") || text_starts(#name, "compiled");            \
        at->name = !*(field) ? 0 : is_blob ? (next[0] += 8) : 8 + (next[1] += 8) % 64;          \
        bool is_static = text_equal(#name, "heaps") || text_equal(#name, "interpreter");        \
        at->name = is_static ? add_object(image) : !*(field) ? (is_blob ? 256 : 80) : at->name; \
        uint64_t row[6] = {                                                                     \
            add_text(image, type), add_text(image, field), 0, is_static, at->name, at->name};   \
        buffer_add(&tables[!*(field)], row, *(field) ? HOTSPOT_FIELD_SIZE : HOTSPOT_TYPE_SIZE); \
    }
    HOTSPOT_FIELDS(ROW)
    for (size_t i = 0; i < LENGTH(tables); i++) {
        set(image, root + 8 * i, image->bytes.len, 8);
        buffer_add(&image->bytes, tables[i].at, tables[i].len);
        add_object(image);
        buffer_free(&tables[i]);
    }
}

static uint64_t add_method(struct image *image, const struct hotspot_structures *at)
{
    size_t size;
    uint64_t method = add_object(image), pool = add_object(image), tags = add_object(image),
             class = add_object(image), body = add_filled(image, at->body_bytes, 64, &size),
             symbol = add_filled(image, at->symbol_text, 32, &size);
    set(image, symbol + at->symbol_length, size, 2);
    set_word(image, class + at->class_name, symbol);
    set(image, tags + at->tags_items, 1, 1);
    set_word(image, pool + at->pool_tags, tags);
    set_word(image, pool + at->pool_length, 1);
    set_word(image, pool + at->pool_class, class);
    set_word(image, pool + at->pool_bytes, symbol);
    set_word(image, body + at->body_pool, pool);
    set_word(image, body + at->body_words, OBJECT_SIZE / 16);
    set_word(image, body + at->body_code_size, choose(&image->in, 16));
    set_word(image, body + (at->body_flags ?: at->body_old_flags), 1);
    set_word(image, method + at->method_body, body);
    return method;
}

static void add_scopes(struct image *image, const struct hotspot_structures *at, uint64_t blob,
                       uint64_t method)
{
    size_t size;
    uint64_t methods = add_object(image), scopes = add_filled(image, 0, 32, &size),
             places = add_object(image);
    set_word(image, methods, method);
    set_word(image, places + at->place_offset, choose(&image->in, CODE_SIZE));
    set_word(image, places + at->place_scope, 1);
    set_word(image, blob + (at->compiled_method ?: at->compiled_own_method), method);
    if (at->compiled_constants) {
        set_word(image, blob + at->blob_mutable_data, methods);
        set_word(image, blob + at->blob_mutable_size, 8);
        set_word(image, blob + at->compiled_constants, places);
        set_word(image, blob + at->compiled_scopes_offset, OBJECT_SIZE);
        set_word(image, blob + at->compiled_constants_size, 2 * OBJECT_SIZE);
        add_filled(image, 0, 32, &size);
    } else {
        set_word(image, blob + at->compiled_metadata, methods - blob);
        set_word(image, blob + at->compiled_scopes, scopes);
        set_word(image, blob + at->compiled_places, places - blob);
        set_word(image, blob + at->compiled_dependencies, places + OBJECT_SIZE - blob);
    }
}

static struct built build_hotspot(struct image *image, struct interpreter_place *place)
{
    static const char *const names[] = {"nmethod", "Interpreter", "stub", "ExceptionBlob"};
    image->version = 17 + 4 * choose(&image->in, 3);
    struct hotspot_layout layout = {image->version, 8, 16, 24, 32, 40, 48, 56};
    memcpy(&place->layout, &layout, sizeof(layout));
    struct hotspot_structures at = {0};
    add_hotspot_tables(image, place->root = add_object(image), &at);

    size_t size;
    uint64_t list = add_object(image), heap = add_object(image), map = add_object(image),
             block = add_object(image), blob = block + at.block_bytes;
    add_object(image);
    uint64_t code = add_filled(image, 0, CODE_SIZE, &size), queue = add_object(image);
    set_word(image, at.heaps, list);
    set_word(image, list + at.array_length, 1);
    set_word(image, list + at.array_items, list + 128);
    set_word(image, list + 128, heap);
    set_word(image, heap + at.heap_memory + at.space_start, block);
    set_word(image, heap + at.heap_memory + at.space_end, queue);
    set_word(image, heap + at.heap_map + at.space_start, map);
    set(image, heap + at.heap_shift, 12, 4);
    set_word(image, block + at.block_is_used, 1);
    set_word(image, blob + at.blob_name, add_text(image, names[choose(&image->in, LENGTH(names))]));
    set_word(image, blob + (at.blob_code_offset ?: at.blob_code_begin),
             at.blob_code_offset ? code - blob : code);
    set_word(image, blob + at.blob_data_offset, code + CODE_SIZE - blob);
    set_word(image, blob + at.blob_frame_words, choose(&image->in, 8));
    set_word(image, at.interpreter, queue);
    set_word(image, queue + at.queue_start, code);
    set_word(image, queue + at.queue_size, CODE_SIZE);
    uint64_t method = add_method(image, &at);
    add_scopes(image, &at, blob, method);
    return (struct built){code, method, method};
}

enum { STRING = 8, SHARED = 200, SCRIPT, SCOPE, BYTECODE, CODE, STREAM, OTHER, CLOSURE = 2000 };

static uint64_t add_v8_object(struct image *image, unsigned type)
{
    buffer_add(&image->bytes, (char[16]){0}, -image->bytes.len % 16);
    uint64_t map = add_object(image), object = add_object(image);
    set(image, map + 12, type, 2);
    set(image, object, map + 1, 8);
    return object + 1;
}

static void set_field(struct image *image, uint64_t object, uint64_t offset, uint64_t value)
{
    set_word(image, object - 1 + offset, value);
}

static uint64_t add_v8_bytes(struct image *image, unsigned type)
{
    uint64_t object = add_v8_object(image, type);
    set_field(image, object, 8, (uint64_t)fill(image, object - 1 + 16, 64) << 32);
    return object;
}

static uint64_t add_v8_string(struct image *image)
{
    uint64_t flat = add_v8_bytes(image, STRING),
             other = add_v8_object(image, choose(&image->in, 32));
    set_field(image, other, 8, (uint64_t)choose(&image->in, 64) << 32);
    set_field(image, other, 16, flat);
    set_field(image, other, 24, choose(&image->in, 2) ? flat : other);
    return choose(&image->in, 2) ? other : flat;
}

static struct built build_v8(struct image *image, struct interpreter_place *place)
{
    struct v8_layout layout = {11 + choose(&image->in, 3),
                               12,
                               24,
                               16,
                               32,
                               52,
                               32,
                               24,
                               64,
                               0,
                               64,
                               16,
                               16,
                               24,
                               56,
                               48,
                               6,
                               2,
                               7,
                               10,
                               CLOSURE,
                               SHARED,
                               SCRIPT,
                               SCOPE,
                               OTHER + 1,
                               BYTECODE,
                               OTHER + 2,
                               CODE,
                               STREAM,
                               3,
                               13,
                               26};
    memcpy(&place->layout, &layout, sizeof(layout));
    size_t size;
    place->root = add_filled(image, 0, 64, &size);
    uint64_t script = add_v8_object(image, SCRIPT), scope = add_v8_object(image, SCOPE),
             shared = add_v8_object(image, SHARED), closure = add_v8_object(image, CLOSURE),
             bytecode = add_v8_object(image, BYTECODE), data = add_v8_object(image, OTHER),
             code = add_v8_object(image, CODE), stream = add_v8_object(image, STREAM);
    set_field(image, script, 8, add_v8_string(image));
    set_field(image, script, 16, add_v8_string(image));
    set_field(image, scope, 8, UINT64_C(0x700000007000));
    set_field(image, scope, layout.scope_locals, add_v8_string(image));
    set_field(image, bytecode, 8, (uint64_t)fill(image, bytecode - 1 + 64, 32) << 32);
    set_field(image, bytecode, layout.bytecode_positions, add_v8_bytes(image, OTHER));
    set_field(image, shared, V8_SHARED_DATA, bytecode);
    set_field(image, shared, layout.shared_name, scope);
    set_field(image, shared, layout.shared_script, script);
    set_field(image, closure, layout.function_shared, shared);

    /* It serves as its own array of literals too. */
    set_field(image, data, 8, UINT64_C(24) << 32);
    set_field(image, data, 16, add_v8_bytes(image, OTHER));
    set_field(image, data, 16 + 8 * layout.data_literals, data);
    set_field(image, data, 16 + 8 * layout.data_shared, shared);
    set_field(image, data, 16 + 8 * layout.data_inlined, add_v8_bytes(image, OTHER));
    unsigned kind = choose(&image->in, 4);
    set_field(image, code, layout.code_flags, kind ? layout.kind_baseline - 1 + kind : 3);
    set_field(image, code, layout.code_data, kind == 1 ? bytecode : data);
    set_field(image, code, layout.code_positions, add_v8_bytes(image, OTHER));
    set_field(image, code, layout.code_size, CODE_SIZE);
    set_field(image, stream, 8, code);
    uint64_t start = stream - 1 + layout.stream_start;
    fill(image, start, CODE_SIZE);
    fill(image, start + CODE_SIZE, 64);
    return (struct built){start, closure, bytecode};
}

static uint64_t choose_word(struct cursor *in, struct built built)
{
    uint64_t likely[] = {built.code + choose(in, CODE_SIZE), built.function, built.bytecode,
                         STACK_BASE + 8 * choose(in, STACK_WORDS), choose_number(in, 64)};
    return likely[choose(in, LENGTH(likely))];
}

static void answer(struct app_process *process, int fd, struct cursor *in)
{
    struct inspect_app_code question = {process->serial, process->place};
    size_t count = MIN(process->cache.wanted.len, INSPECT_MAX_APP_FRAMES);
    process->cache.wanted.len -= count;
    memcpy(question.frames, process->cache.wanted.at + process->cache.wanted.len,
           count * sizeof(*question.frames));
    AUTO_BUFFER reply = {0};
    size_t size = offsetof(struct inspect_app_code, frames) + count * sizeof(*question.frames);
    require(app_code_answer(fd, cursor_over(&question, size), &reply) == 0);
    damage(in, &reply);
    AUTO_FREE void *copy = exact_copy(&reply);
    app_process_take(process, question.frames, count, 2, cursor_over(copy, reply.len));
}

static void unwind(struct app_process *process, int fd, struct built built, struct cursor *in)
{
    static struct trace trace;
    uint64_t words[STACK_WORDS];
    struct user_state state = {.stack = {(uint8_t *)words, STACK_BASE, sizeof(words)}};
    state.registers[ARCH_PC] = built.code + choose(in, CODE_SIZE);
    state.registers[ARCH_SP] = STACK_BASE;
    state.registers[ARCH_FP] = STACK_BASE + 8 * choose(in, STACK_WORDS);
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = choose_word(in, built);
    CLEANUP(module_unrefp) struct module *code = module_new(MODULE_GENERATED, "[anon]", -1);
    CLEANUP(space_free) struct space space = {0};
    space_map(&space,
              (struct mapping){built.code, built.code + CODE_SIZE, built.code, .module = code});

    struct app_frame epochs = {.kind = APP_EPOCHS};
    struct compiled_sample sample = {process, NULL, &space, 1,
                                     cursor_over(&epochs, sizeof(epochs))};
    struct compiled_frames frames = {.is_awaited = true};
    for (int round = 0; round < ROUNDS && frames.is_awaited; round++) {
        if (compiled_frames_begin(&frames, sample) != APP_FOUND)
            return;
        trace.count = 0;
        require(unwind_stack(&state, &space, 1, &(struct rule_cache){0}, &frames.helper, &trace));
        require(trace.count && trace.count <= STACK_MAX_FRAMES);
        for (size_t i = 0; i < trace.count; i++)
            require(*trace.frames[i].module->path);
        if (process->cache.wanted.len)
            answer(process, fd, in);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image = {cursor_over(data, size)};
    struct interpreter_place place = {.number =
                                          choose(&image.in, 2) ? RUNTIME_v8 : RUNTIME_hotspot};
    add_object(&image); /* so that nothing is at address 0 */
    struct built built = (place.number == RUNTIME_v8 ? build_v8 : build_hotspot)(&image, &place);
    damage(&image.in, &image.bytes);
    AUTO_CLOSE int fd = memfd_create("memory", 0);
    store(fd, &image.bytes);
    require(ftruncate(fd, (off_t)image.bytes.len + 4096) == 0);

    struct app_functions functions = {0};
    struct app_process *process = app_process_new(&functions, &place);
    unwind(process, fd, built, &image.in);
    app_process_free(process);
    app_functions_sweep(&functions, true);
    require(!functions.cached_bytes);
    buffer_free(&image.bytes);
    return 0;
}
