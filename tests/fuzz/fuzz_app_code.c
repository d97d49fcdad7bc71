/*
 * The memory of an interpreter, nearly as it should be, through the readers of them all; and
 * their answers, nearly as they were, through the daemon's check.
 */
#include <sys/mman.h>

#include "fuzz/image.h"
#include "inspect/child/app_code.h"
#include "pipeline/app_process.h"
#include "runtime/php/fingerprint.h"
#include "runtime/python/fingerprint.h"
#include "runtime/ruby/fingerprint.h"
#include "runtime/runtime.h"

static const struct python_layout python_layouts[] = {
#include "runtime/python/layouts.inc"
};
static const struct ruby_layout ruby_layouts[] = {
#include "runtime/ruby/layouts.inc"
};
static const struct php_layout php_layouts[] = {
#include "runtime/php/layouts.inc"
};

static uint64_t add_python_object(struct image *image, const struct python_layout *layout,
                                  const char *type_name)
{
    uint64_t object = add_object(image), type = add_object(image);
    memcpy(image->bytes.at + type + BLOCK_SIZE, type_name, strlen(type_name) + 1);
    set(image, type + layout->type_name, type + BLOCK_SIZE, 8);
    set_word(image, object + layout->object_type, type);
    return object;
}

static uint64_t add_python_string(struct image *image, const struct python_layout *layout)
{
    uint64_t string = add_python_object(image, layout, "str");
    uint32_t width = 1 << choose(&image->in, 3),
             unit = layout->string_width_mask & -layout->string_width_mask;
    set(image, string + layout->string_width_offset, width * unit | layout->string_compact_mask, 4);
    set_word(image, string + layout->string_length,
             fill(image, string + layout->string_content, 64) / width);
    return string;
}

static void build_python(struct image *image, const struct python_layout *layout,
                         struct app_frame *frame)
{
    frame->code = add_python_object(image, layout, "code");
    frame->details[0] = add_python_string(image, layout);
    frame->details[1] = add_python_string(image, layout);
    uint64_t lines = add_python_object(image, layout, "bytes");
    set_word(image, lines + layout->bytes_length, fill(image, lines + layout->bytes_content, 128));
    set(image, frame->code + layout->code_name, frame->details[0], 8);
    set(image, frame->code + layout->code_file, frame->details[1], 8);
    set_word(image, frame->code + layout->code_lines, lines);
    set(image, frame->code + layout->code_first_line, choose_number(&image->in, 256), 4);
}

static uint64_t add_ruby_string(struct image *image, const struct ruby_layout *layout)
{
    uint64_t string = add_object(image);
    set_word(image, string, layout->type_string | layout->string_is_apart);
    set_word(image, string + layout->string_pointer, string + 64);
    set_word(image, string + layout->string_length, fill(image, string + 64, 32));
    return string;
}

static uint64_t add_ruby_array(struct image *image, const struct ruby_layout *layout,
                               uint64_t first)
{
    uint64_t array = add_object(image);
    set_word(image, array, layout->type_array);
    set_word(image, array + layout->array_pointer, array + 64);
    set_word(image, array + layout->array_length, 2);
    set_word(image, array + 64, first);
    return array;
}

static void build_ruby(struct image *image, struct ruby_layout *layout, struct app_frame *frame)
{
    uint64_t body = add_object(image), rows = add_object(image), index = add_object(image),
             iseq = add_object(image), owner = add_object(image), symbols = add_object(image);
    uint64_t label = add_ruby_string(image, layout), path = add_ruby_string(image, layout);
    layout->root_to_symbols = (int32_t)symbols;
    set_word(image, symbols + layout->symbols_names,
             add_ruby_array(image, layout, add_ruby_array(image, layout, label)));
    set_word(image, owner + layout->class_path, add_ruby_string(image, layout));
    set_word(image, owner + layout->class_attached, owner);
    set_word(image, owner, layout->type_class | choose(&image->in, 2) * layout->class_is_singleton);
    set_word(image, iseq + layout->iseq_body, body);
    set(image, body + layout->body_type, layout->iseq_type_method, 4);
    set_word(image, body + layout->body_outermost, iseq);
    set_word(image, body + layout->body_label, label);
    set_word(image, body + layout->body_base_label, choose(&image->in, 2) ? label : path);
    set_word(image, body + layout->body_path,
             choose(&image->in, 2) ? path : add_ruby_array(image, layout, path));
    set(image, body + layout->body_length, choose_number(&image->in, 256), 4);
    set(image, body + layout->body_line_count, choose_number(&image->in, 8), 4);
    set_word(image, body + layout->body_lines, rows);
    set_word(image, body + layout->body_line_index, index);
    fill(image, rows, 96);
    fill(image, index, 160);
    bool is_native = choose(&image->in, 4) == 3;
    *frame = (struct app_frame){is_native ? choose_number(&image->in, 1) : body,
                                {layout->class_path ? owner : 0},
                                .position = is_native ? RUBY_NATIVE_METHOD : frame->position};
}

static uint64_t add_php_string(struct image *image, const struct php_layout *layout)
{
    uint64_t string = add_object(image);
    set(image, string + layout->string_type, layout->type_string, 4);
    set_word(image, string + layout->string_length,
             fill(image, string + layout->string_content, 32));
    return choose(&image->in, 4) == 3 ? 0 : string;
}

static void build(struct image *image, struct interpreter_place *place, struct app_frame *frame)
{
    unsigned version = cursor_u8(&image->in);
    if (place->number == RUNTIME_python) {
        memcpy(&place->layout, &python_layouts[version % LENGTH(python_layouts)],
               sizeof(*python_layouts));
        build_python(image, PYTHON_LAYOUT(place), frame);
    } else if (place->number == RUNTIME_ruby) {
        struct ruby_layout layout = ruby_layouts[version % LENGTH(ruby_layouts)];
        build_ruby(image, &layout, frame);
        memcpy(&place->layout, &layout, sizeof(layout));
    } else {
        memcpy(&place->layout, &php_layouts[version % LENGTH(php_layouts)], sizeof(*php_layouts));
        frame->code = add_php_string(image, PHP_LAYOUT(place));
        for (size_t i = 0; i < LENGTH(frame->details); i++)
            frame->details[i] = add_php_string(image, PHP_LAYOUT(place));
    }
}

/* As the BPF program would. */
static struct fingerprint take_fingerprint(int fd, const struct interpreter_place *place,
                                           const struct app_frame *frame)
{
    struct memory memory = {fd};
    struct block code = {0};
    block_read(&memory, &code, BLOCK_SIZE, frame->code);
    return place->number == RUNTIME_python
               ? python_fingerprint(&memory, PYTHON_LAYOUT(place), &code, frame->code)
           : place->number == RUNTIME_ruby
               ? ruby_fingerprint(&memory, RUBY_LAYOUT(place), frame, &code)
               : php_fingerprint(&memory, PHP_LAYOUT(place), frame);
}

static void check_answer(const struct inspect_app_code *question, const struct buffer *reply,
                         bool is_intact)
{
    struct app_functions functions = {0};
    struct app_process *process = app_process_new(&functions, &question->place);
    const struct app_function *function = NULL;
    const struct app_moment moment = {0};
    require(app_names_find(&process->names, question->frames, &moment, &function) == APP_AWAITED);
    AUTO_FREE void *copy = exact_copy(reply);
    app_process_take(process, question->frames, 1, 0, cursor_over(copy, reply->len));
    enum app_lookup lookup = app_names_find(&process->names, question->frames, &moment, &function);
    struct code_address at =
        app_names_locate(&process->names, lookup, function, question->frames->position);
    require(lookup != APP_AWAITED && *at.module->name && *at.module->path);
    require(strlen(at.module->name) <= INSPECT_MAX_NAME && at.offset <= UINT32_MAX);
    require(!is_intact ||
            (lookup == APP_FOUND) == (reply->at[2 * sizeof(struct app_status)] == APP_CODE_NAMED));
    app_process_free(process);
    app_functions_sweep(&functions, true);
    require(!functions.cached_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image = {cursor_over(data, size)};
    struct inspect_app_code question = {.place.number = 1 + choose(&image.in, RUNTIME_php)};
    struct app_frame *frame = question.frames;
    frame->position = choose(&image.in, 256);
    add_object(&image); /* so that nothing is at address 0 */
    build(&image, &question.place, frame);

    AUTO_CLOSE int fd = memfd_create("memory", 0);
    damage(&image.in, &image.bytes);
    store(fd, &image.bytes);
    struct fingerprint fingerprint = take_fingerprint(fd, &question.place, frame);
    frame->fingerprint =
        choose_rarely(&image.in) ? fingerprint.of_addresses : fingerprint_best(fingerprint);
    if (damage(&image.in, &image.bytes)) /* the process has run on */
        store(fd, &image.bytes);

    AUTO_BUFFER reply = {0};
    require(app_code_answer(fd,
                            cursor_over(&question, offsetof(struct inspect_app_code, frames[1])),
                            &reply) == 0);
    check_answer(&question, &reply, !damage(&image.in, &reply));
    buffer_free(&image.bytes);
    return 0;
}
