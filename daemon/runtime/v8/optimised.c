#include "runtime/v8/optimised.h"

#include "base/scope.h"
#include "base/stack.h"
#include "runtime/app_code.h"
#include "runtime/v8/safepoints.h"

enum { INLINED_CALL_SIZE = 16, MAX_FUNCTIONS = 1024 };
/* In the code's data. Its entries follow the index of inlined calls and three numbers. */
enum { TRANSLATIONS = 0, ENTRIES_AFTER_INLINED = 4, ENTRY_LENGTH = 3, TRANSLATION_IN_ENTRY = 1 };
static const uint32_t own_function = UINT32_MAX; /* in place of a literal's index */

struct function {
    uint64_t shared, fingerprint;
    const struct v8_lines *lines;
    struct app_code bytecode; /* only its lines, once they are needed */
};

struct reader {
    const struct v8_heap *heap;
    struct v8_optimised optimised;
    struct compiled_code *code;
    uint64_t literals;
    struct buffer calls, translations;
    struct map functions, callers, scopes; /* by literal, by inlined call, and for the code */
    v8_safepoint_list safepoints;
};

static void release(struct reader *reader)
{
    map_each(slot, &reader->functions) {
        app_code_release(&((struct function *)slot->pointer)->bytecode);
        free(slot->pointer);
    }
    buffer_free(&reader->calls);
    buffer_free(&reader->translations);
    map_free(&reader->functions);
    map_free(&reader->callers);
    map_free(&reader->scopes);
    vec_free(&reader->safepoints);
}

/* NULL if it has gone. */
static struct function *find_function(struct reader *reader, uint32_t literal)
{
    const struct v8_heap *heap = reader->heap;
    struct function *function = map_get_pointer(&reader->functions, literal, 0);
    if (!function && reader->functions.count < MAX_FUNCTIONS) {
        uint64_t shared = literal == own_function ? reader->optimised.shared
                                                  : v8_element(heap, reader->literals, literal);
        map_put_pointer(&reader->functions, literal, 0, function = NEW(struct function));
        *function = (struct function){shared, v8_fingerprint(heap->memory, heap->layout, shared)};
        if (function->fingerprint)
            function->lines = v8_lines_of(heap, v8_script_of(heap, shared));
    }
    return function && function->fingerprint ? function : NULL;
}

static uint32_t add_scope(struct reader *reader, const struct function *function, uint32_t line,
                          uint32_t caller)
{
    return compiled_add_scope(
        reader->code, &reader->scopes,
        (struct compiled_scope){function->shared, function->fingerprint, line, caller});
}

/* An inlined call is given by where it is, and by its function's index among the literals. */
static uint32_t add_position(struct reader *reader, uint64_t position, unsigned depth)
{
    int32_t call = v8_inlined_call_in(position);
    uint32_t literal = own_function, caller = 0;
    if (call >= 0) {
        struct cursor in = cursor_over(reader->calls.at, reader->calls.len);
        cursor_take(&in, (uint64_t)call * INLINED_CALL_SIZE);
        uint64_t place = cursor_u64(&in);
        literal = cursor_u32(&in);
        caller = map_get(&reader->callers, call, 0);
        if (!caller && !in.failed && depth < STACK_MAX_INLINED)
            caller = add_position(reader, place, depth + 1);
        if (!caller)
            return 0;
        map_put(&reader->callers, call, 0, caller);
    }
    const struct function *function = find_function(reader, literal);
    return function ? add_scope(reader, function,
                                v8_line_at(function->lines, v8_character_in(position)), caller)
                    : 0;
}

static void read_positions(struct reader *reader)
{
    const struct v8_heap *heap = reader->heap;
    v8_read_bytes(heap, v8_element(heap, reader->optimised.data, heap->layout->data_inlined),
                  &reader->calls);
    uint64_t end = reader->safepoints.len ? reader->safepoints.at->trampoline : UINT32_MAX;
    /* Offsets count from 1. */
    for (struct v8_position row = {0};
         v8_next_position(&reader->optimised.positions, &row) && row.offset < end;)
        compiled_add_row(reader->code, row.offset - (row.offset > 0),
                         add_position(reader, row.bits, 0));
}

static uint32_t add_translation(struct reader *reader, uint32_t entry)
{
    const struct v8_heap *heap = reader->heap;
    uint32_t index = heap->layout->data_inlined + ENTRIES_AFTER_INLINED + ENTRY_LENGTH * entry +
                     TRANSLATION_IN_ENTRY;
    struct v8_translated_frame frames[STACK_MAX_INLINED];
    size_t count = v8_read_translation(
        heap->layout, cursor_over(reader->translations.at, reader->translations.len),
        v8_element(heap, reader->optimised.data, index) >> 32, frames, LENGTH(frames));
    uint32_t scope = 0;
    for (size_t i = 0; i < count && (!i || scope); i++) {
        struct function *function = find_function(reader, frames[i].literal);
        if (!function || (!i && function->shared != reader->optimised.shared))
            return 0;
        if (!function->bytecode.lines.len)
            v8_read_bytecode_lines(heap, function->shared, function->lines, &function->bytecode);
        const struct app_code *table = &function->bytecode;
        size_t begun = vec_count_while(&table->lines, row, row->position <= frames[i].position);
        scope = add_scope(reader, function, table->lines.at[begun - 1].line, scope);
    }
    return scope;
}

/* Maglev keeps no positions, so the code before each call is taken to be where that call is. */
static void read_translations(struct reader *reader)
{
    const struct v8_heap *heap = reader->heap;
    v8_read_bytes(heap, v8_element(heap, reader->optimised.data, TRANSLATIONS),
                  &reader->translations);
    uint32_t start = 0;
    vec_each(safepoint, &reader->safepoints) {
        compiled_add_row(reader->code, start, add_translation(reader, safepoint->index));
        start = safepoint->offset;
    }
    compiled_add_row(reader->code, start, 0);
}

void v8_read_optimised(const struct v8_heap *heap, struct v8_optimised optimised,
                       struct compiled_code *code)
{
    CLEANUP(release)
    struct reader reader = {heap, optimised, code,
                            v8_element(heap, optimised.data, heap->layout->data_literals)};
    if (!add_position(&reader, 0, 0))
        return;
    v8_read_safepoints(heap, code->header.end, optimised.is_maglev, &reader.safepoints);
    if (optimised.is_maglev && !optimised.positions.left)
        read_translations(&reader);
    else
        read_positions(&reader);
    /* A frame that is to be deoptimised returns to one of these, and is still where its call is. */
    vec_each(safepoint, &reader.safepoints)
        compiled_add_row(code, safepoint->trampoline - 1,
                         compiled_scope_at(code, code->header.start + safepoint->offset - 1));
}
