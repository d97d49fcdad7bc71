#include "runtime/v8/safepoints.h"

enum { MAX_SAFEPOINTS = 1 << 14, MAX_OPERATIONS = 4096 };
/* The first operations of a translation begin frames, and these those of JavaScript. */
enum { INTERPRETED_FRAMES = 2, SCRIPT_FRAMES = 4 };

static uint32_t read_sized(struct cursor *in, unsigned size)
{
    uint64_t value = 0;
    cursor_copy(in, &value, size);
    return value;
}

void v8_read_safepoints(const struct v8_heap *heap, uint64_t table, bool is_maglev,
                        v8_safepoint_list *safepoints)
{
    uint64_t start = table + (heap->layout->major >= 13 ? 4 : 0);
    uint64_t header = memory_u64(heap->memory, start), count = (uint32_t)header;
    uint32_t sizes = header >> 32;
    unsigned of_offset = sizes >> 4 & 7, of_index = sizes >> 7 & 7,
             of_rest = (sizes >> 1 & 7) + is_maglev;
    AUTO_BUFFER rows = {0};
    if (!(sizes & 1) || !count || count > MAX_SAFEPOINTS ||
        !memory_append(heap->memory, &rows, count * (2 * of_offset + of_index + of_rest),
                       is_maglev ? table + 16 : start + 8))
        return;
    for (struct cursor in = cursor_over(rows.at, rows.len); in.left; cursor_take(&in, of_rest)) {
        uint32_t offset = read_sized(&in, of_offset), index = read_sized(&in, of_index),
                 trampoline = read_sized(&in, of_offset);
        /* These two are stored + 1. */
        if (offset && index && trampoline > offset + 1)
            vec_add(safepoints, {offset, trampoline - 1, index - 1});
    }
}

struct operation {
    unsigned code;
    uint64_t operands[3]; /* its first ones */
};

/*
 * A digit for each operation: how many operands it has. The last says that so many are as in an
 * earlier translation, and a byte beyond the last says the same without an operand.
 */
static const char *operand_counts(const struct v8_layout *layout)
{
    return layout->major == 12   ? "5333213432103311111111111111111101111121"
           : layout->major == 13 ? "643321343331003311101111111111111111101111121"
                                 : "";
}

static struct operation read_operation(const char *counts, struct cursor *in)
{
    size_t known = strlen(counts);
    struct operation operation = {cursor_u8(in)};
    if (operation.code >= known)
        return (struct operation){known - 1, {operation.code - known}};
    for (size_t i = 0; i < (size_t)(counts[operation.code] - '0'); i++) {
        uint64_t operand = v8_read_number(in);
        if (i < LENGTH(operation.operands))
            operation.operands[i] = operand;
    }
    return operation;
}

size_t v8_read_translation(const struct v8_layout *layout, struct cursor translations,
                           uint64_t offset, struct v8_translated_frame *frames, size_t most)
{
    const char *counts = operand_counts(layout);
    struct cursor in = translations, earlier = translations;
    if (!*counts || !cursor_take(&in, offset))
        return 0;
    /* It begins with how far back that earlier one is, and with how many frames it has. */
    struct operation first = read_operation(counts, &in);
    cursor_take(&earlier, offset - first.operands[0]);
    read_operation(counts, &earlier);

    uint64_t left = first.operands[2] >> 1, repeated = 0;
    size_t count = 0, last_code = strlen(counts) - 1;
    for (unsigned i = 0; left && i < MAX_OPERATIONS && count < most && !in.failed; i++) {
        struct operation operation = repeated ? (struct operation){0} : read_operation(counts, &in);
        struct operation as_earlier = read_operation(counts, &earlier);
        repeated = operation.code == last_code ? operation.operands[0] : repeated;
        if (repeated) {
            operation = as_earlier;
            repeated--;
            in.failed |= earlier.failed;
        }
        left -= operation.code < SCRIPT_FRAMES;
        /* Operands have their signs in the lowest bit. A function's entry is at offset -1. */
        if (operation.code < INTERPRETED_FRAMES)
            frames[count++] = (struct v8_translated_frame){
                operation.operands[1] >> 1,
                operation.operands[0] & 1 ? 1 : (operation.operands[0] >> 1) + 1};
    }
    return left || in.failed ? 0 : count;
}
