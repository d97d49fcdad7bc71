/* An inspector's reply with names. */
#include "base/text.h"
#include "fuzz/support.h"
#include "inspect/protocol.h"
#include "store/naming.h"

enum { FRAMES = 3 };

/* Returns whether it is within the protocol's limits. */
static bool add_answer(struct cursor *in, struct buffer *reply)
{
    buffer_add_value(reply, uint64_t, choose_number(in, 256));
    choose_string(in, 3, reply);
    unsigned count = choose_rarely(in) ? cursor_u8(in) : 1 + choose(in, 3);
    buffer_add_value(reply, uint8_t, count);
    bool too_long = choose_rarely(in);
    if (too_long)
        memset(buffer_extend(reply, INSPECT_MAX_NAME + 1), 'n', INSPECT_MAX_NAME + 1);
    for (unsigned i = 0; i < count; i++) {
        choose_string(in, 12, reply);
        choose_string(in, 4, reply);
        buffer_add_value(reply, uint32_t, choose_number(in, 256));
        buffer_add_value(reply, uint32_t, choose_number(in, 256));
    }
    return count && count <= STACK_MAX_INLINED && !too_long;
}

static void check_segment(const struct segment *segment)
{
    vec_each(symbol, &segment->symbols.items)
        require(symbol->size && text_is_clean(symbol->bytes));
    vec_each(module, &segment->modules) {
        require(text_is_clean(module->name) && text_is_clean(module->path));
        require(!module->build_id || text_is_clean(module->build_id));
    }
    vec_each(frame, &segment->frames) {
        require(frame->module >= 1 && frame->module <= segment->modules.len);
        require(MAX(frame->function, frame->source) <= segment->symbols.items.len);
        unsigned depth = 1;
        for (uint32_t outer = frame->outer; outer; outer = segment->frames.at[outer - 1].outer)
            require(outer <= segment->frames.len && ++depth <= STACK_MAX_INLINED);
    }
}

static void answer(struct cursor *in, struct segment *segment)
{
    static const uint32_t numbers[FRAMES] = {1, 2, 3};
    AUTO_BUFFER reply = {0};
    buffer_add_string(&reply, "0123abcd");
    size_t count = choose(in, FRAMES + 1);
    bool within_limits = true;
    for (size_t i = 0; i < count; i++)
        within_limits &= add_answer(in, &reply);
    bool damaged = damage(in, &reply);

    const char *build_id = segment->modules.at[0].build_id;
    bool same_file = !build_id || strcmp(build_id, "0123abcd") == 0;
    size_t frames = segment->frames.len, symbols = segment->symbols.items.len;
    AUTO_FREE void *bytes = exact_copy(&reply);
    bool applied = naming_apply(segment, 1, numbers, count, cursor_over(bytes, reply.len));
    require(damaged || applied == (within_limits && same_file));
    require(applied || (segment->frames.len == frames && segment->symbols.items.len == symbols &&
                        segment->modules.at[0].build_id == build_id));
    check_segment(segment);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    struct writer writer = {.next_id = 1};
    struct segment *segment = segment_new(&writer, 1);
    static const enum module_kind kinds[] = {MODULE_FILE, MODULE_VDSO, MODULE_KERNEL,
                                             MODULE_GENERATED};
    struct module *module = module_new(kinds[choose(&in, LENGTH(kinds))], "/bin/a\n", -1);
    const struct code_address frames[FRAMES] = {{module, 1}, {module, 2}, {module, 3}};
    segment_add_stack(segment, frames, FRAMES, CUT_NONE, 1);
    answer(&in, segment);
    answer(&in, segment);
    segment_free(segment);
    module_unref(module);
    return 0;
}
