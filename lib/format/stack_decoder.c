#include "format/stack_decoder.h"

#include "base/cursor.h"

enum { MAX_BASES = 2 * STACK_MAX_FRAMES, MAX_REOPENED = 1024 };
enum { ID, CUT, LEAF_ID, BASE_ID, SHARED, CALLERS };

/* All zero unless its row was read. It gets its nodes only when a sample needs it. */
struct stack {
    uint32_t path; /* 1 + where its frames start in `paths` */
    uint16_t length, shared;
    int32_t base; /* that stack's id, less this one's */
    uint8_t cut;
};

/* Of one segment, by id - first_id. What each sample needs is apart, to stay in the CPU's cache. */
struct stacks {
    const struct read_segment *segment;
    enum stack_detail detail;
    uint32_t *ends; /* (node * CUT_KINDS + cut) + 1 */
    struct stack *rows;
    VEC(int32_t) paths; /* frame ids less first_id, and once a stack has its end, their nodes */
};

static void free_stacks(void *state)
{
    struct stacks *stacks = state;
    free(stacks->ends);
    free(stacks->rows);
    vec_free(&stacks->paths);
    free(stacks);
}

static struct stacks *new_stacks(const struct read_segment *segment, enum stack_detail detail)
{
    struct stacks *stacks = NEW(struct stacks);
    *stacks =
        (struct stacks){segment, detail, mem_zeroed(segment_size(segment), sizeof(*stacks->ends)),
                        mem_zeroed(segment_size(segment), sizeof(*stacks->rows))};
    return stacks;
}

static bool add_to_path(struct stacks *stacks, int64_t frame_id)
{
    int32_t relative;
    if (__builtin_sub_overflow(frame_id, stacks->segment->first_id, &relative))
        return false;
    vec_add(&stacks->paths, relative);
    return true;
}

static bool add_callers(struct stacks *stacks, const char *text)
{
    struct cursor in = cursor_over(text, text ? strlen(text) : 0);
    for (; in.left && !in.failed; cursor_accept(&in, ","))
        if (!add_to_path(stacks, (int64_t)cursor_number(&in, 10)))
            return false;
    return !in.failed;
}

/* A row that makes no sense is left out, and so is an error only if a sample needs it. */
static int keep_row(void *context, sqlite3_value **columns)
{
    struct stacks *stacks = context;
    int64_t index = segment_index(stacks->segment, columns[ID]);
    size_t start = stacks->paths.len;
    struct stack stack = {start + 1,
                          .cut = MIN((unsigned)sqlite3_value_int(columns[CUT]), CUT_KINDS - 1U)};
    bool is_sound = index >= 0 && start < INT32_MAX;
    if (is_sound && stacks->detail == STACK_WHOLE) {
        int64_t id = stacks->segment->first_id + index,
                base = sqlite3_value_int64(columns[BASE_ID]);
        stack.shared = sqlite3_value_int(columns[SHARED]);
        is_sound = add_callers(stacks, (const char *)sqlite3_value_text(columns[CALLERS])) &&
                   (!base || (!__builtin_sub_overflow(base, id, &stack.base) && stack.base));
    }
    if (is_sound && stacks->detail != STACK_ONLY_CUT)
        is_sound = add_to_path(stacks, sqlite3_value_int64(columns[LEAF_ID]));
    if (is_sound && !__builtin_sub_overflow(stacks->paths.len, start, &stack.length))
        stacks->rows[index] = stack;
    else
        stacks->paths.len = start;
    return 0;
}

/* Where one stack's row and end are kept. */
struct slot {
    struct read_segment *segment;
    struct stacks *stacks;
    size_t index;
};
typedef VEC(struct slot) slot_list;

static inline int find_slot(const struct stack_decoder *decoder, int64_t id, struct slot *slot)
{
    struct read_segment *segment = segment_reader_find(decoder->segments, id);
    if (!segment) {
        segment_reader_damaged(decoder->segments, "stack", id);
        return -DB_DAMAGED;
    }
    if (!segment->state[SEGMENT_FOR_STACKS])
        segment->state[SEGMENT_FOR_STACKS] = new_stacks(segment, decoder->detail);
    *slot = (struct slot){segment, segment->state[SEGMENT_FOR_STACKS], id - segment->first_id};
    return 0;
}

static int decode(const struct stack_decoder *decoder, struct slot slot, unsigned nesting);

/* The node of the first `depth` frames of a stack that has been decoded. */
static int find_node(const struct stack_decoder *decoder, int64_t id, unsigned depth,
                     unsigned nesting, uint32_t *node)
{
    for (struct slot slot;;) {
        TRY(find_slot(decoder, id, &slot));
        /* So were its bases, but one may be in a segment that has been closed since. */
        if (!slot.stacks->ends[slot.index])
            TRY(nesting < MAX_REOPENED ? decode(decoder, slot, nesting + 1)
                                       : segment_reader_damaged(decoder->segments, "stack", id));
        const struct stack *stack = &slot.stacks->rows[slot.index];
        if (depth > stack->shared && stack->length) {
            size_t at = stack->path - 2 + MIN(depth - stack->shared, stack->length);
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with a length it has a path */
            *node = slot.stacks->paths.at[at];
            return 0;
        }
        if (!stack->base)
            return 0;
        id += stack->base;
    }
}

/* Its base has been decoded. */
static int decode_row(const struct stack_decoder *decoder, struct slot slot, unsigned nesting)
{
    struct stacks *stacks = slot.stacks;
    const struct stack *stack = &stacks->rows[slot.index];
    int64_t first_id = slot.segment->first_id;
    uint32_t node = 0;
    if (stack->base)
        TRY(find_node(decoder, first_id + (int64_t)slot.index + stack->base, stack->shared, nesting,
                      &node));
    for (size_t at = stack->path - 1; at < stack->path - 1 + stack->length; at++) {
        TRY(decoder->descend(decoder->context, first_id + stacks->paths.at[at], &node));
        stacks->paths.at[at] = (int32_t)node;
    }
    stacks->ends[slot.index] = node * CUT_KINDS + stack->cut + 1;
    return 0;
}

/*
 * Follows the bases from `slot` to the first whose own base is decoded, and lists those that it
 * passes. There can be one for each frame, and in a damaged file they may not end.
 */
static int follow_bases(const struct stack_decoder *decoder, struct slot *slot, slot_list *passed)
{
    for (struct slot base;; *slot = base) {
        int64_t id = slot->segment->first_id + (int64_t)slot->index;
        TRY(segment_reader_load(decoder->segments, slot->segment, SEGMENT_STACKS, id, keep_row,
                                slot->stacks));
        const struct stack *stack = &slot->stacks->rows[slot->index];
        if (!stack->path || passed->len > MAX_BASES)
            return segment_reader_damaged(decoder->segments, "stack", id);
        if (!stack->base)
            return 0;
        TRY(find_slot(decoder, id + stack->base, &base));
        if (base.stacks->ends[base.index])
            return 0;
        vec_add(passed, *slot);
    }
}

static int decode(const struct stack_decoder *decoder, struct slot slot, unsigned nesting)
{
    slot_list passed = {0};
    int result = follow_bases(decoder, &slot, &passed) ?: decode_row(decoder, slot, nesting);
    while (passed.len && result == 0)
        result = decode_row(decoder, passed.at[--passed.len], nesting);
    vec_free(&passed);
    return result;
}

int stack_decoder_begin(const struct stack_decoder *decoder)
{
    static const char *const columns[] = {
        [STACK_ONLY_CUT] = "cut",
        [STACK_ONLY_LEAF] = "cut, leaf_id",
        [STACK_WHOLE] = "cut, leaf_id, base_id, shared, callers",
    };
    decoder->segments->free_state[SEGMENT_FOR_STACKS] = free_stacks;
    return segment_reader_select(decoder->segments, SEGMENT_STACKS, columns[decoder->detail]);
}

int stack_decoder_read(const struct stack_decoder *decoder, int64_t id, uint32_t *node,
                       uint8_t *cut)
{
    segment_reader_close_old(decoder->segments);
    struct slot slot;
    TRY(find_slot(decoder, id, &slot));
    const uint32_t *end = &slot.stacks->ends[slot.index];
    if (!*end)
        TRY(decode(decoder, slot, 0));
    *node = (*end - 1) / CUT_KINDS;
    *cut = (*end - 1) % CUT_KINDS;
    return 0;
}
