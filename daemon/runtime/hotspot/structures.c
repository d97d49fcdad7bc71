#include "runtime/hotspot/structures.h"

#include "base/buffer.h"
#include "base/mem.h"
#include "runtime/process_state.h"

enum { MAX_ROWS = 4096, PAGE = 4096 };

static const struct wanted {
    unsigned first_version, last_version;
    const char *type, *field;
} wanted[] = {
#define WANTED(name, ...) {__VA_ARGS__},
    HOTSPOT_FIELDS(WANTED)};

struct state {
    enum { UNREAD, FIT, UNFIT } outcome;
    union {
        struct hotspot_structures structures;
        uint64_t values[LENGTH(wanted)];
    };
    bool is_found[LENGTH(wanted)];
};

bool hotspot_copy(const struct memory *memory, struct hotspot_copy *copy, uint64_t size,
                  uint64_t address)
{
    *copy = (struct hotspot_copy){address};
    return memory_read(memory, copy->bytes, MIN(size, sizeof(copy->bytes)), address);
}

uint64_t hotspot_field(const struct hotspot_copy *copy, uint64_t offset, unsigned size)
{
    uint64_t value = 0;
    if (offset <= sizeof(copy->bytes) - size)
        memcpy(&value, copy->bytes + offset, size);
    return value;
}

struct hotspot_text hotspot_read_text(const struct memory *memory, uint64_t address)
{
    struct hotspot_text read = {""};
    if (!memory_read(memory, read.text, sizeof(read.text) - 1, address))
        memory_read(memory, read.text, MIN(sizeof(read.text) - 1, PAGE - address % PAGE), address);
    return read;
}

static bool is_type_wanted(const char *type)
{
    for (size_t i = 0; i < LENGTH(wanted); i++)
        if (strcmp(wanted[i].type, type) == 0)
            return true;
    return false;
}

static void take(struct state *state, const char *type, const char *field, uint64_t value)
{
    for (size_t i = 0; i < LENGTH(wanted); i++) {
        if (strcmp(wanted[i].type, type) == 0 && strcmp(wanted[i].field, field) == 0) {
            state->values[i] = value;
            state->is_found[i] = true;
        }
    }
}

/* Each row begins with a type's name, and the last has none. False if it cannot be read. */
static bool read_table(const struct memory *memory, struct state *state, uint64_t table,
                       bool has_fields)
{
    uint64_t size = has_fields ? HOTSPOT_FIELD_SIZE : HOTSPOT_TYPE_SIZE, last_name = 0;
    struct hotspot_text type = {""};
    struct hotspot_copy row;
    for (size_t i = 0; i < MAX_ROWS && hotspot_copy(memory, &row, size, table + i * size); i++) {
        uint64_t name = hotspot_field(&row, 0, 8);
        if (!name)
            return true;
        type = name == last_name ? type : hotspot_read_text(memory, name);
        last_name = name;
        if (!has_fields) {
            take(state, type.text, "", hotspot_field(&row, HOTSPOT_TYPE_BYTES, 8));
        } else if (is_type_wanted(type.text)) {
            bool is_static = hotspot_field(&row, HOTSPOT_FIELD_IS_STATIC, 4);
            take(state, type.text, hotspot_read_text(memory, hotspot_field(&row, 8, 8)).text,
                 hotspot_field(&row, is_static ? HOTSPOT_FIELD_ADDRESS : HOTSPOT_FIELD_OFFSET, 8));
        }
    }
    return false;
}

const struct hotspot_structures *hotspot_structures(const struct memory *memory,
                                                    const struct interpreter_place *place)
{
    const struct hotspot_layout *layout = HOTSPOT_LAYOUT(place);
    struct state *state = process_state_get(memory, sizeof(*state), NULL);
    if (state->outcome == UNREAD &&
        read_table(memory, state, memory_u64(memory, place->root), true) &&
        read_table(memory, state, memory_u64(memory, place->root + layout->types), false)) {
        state->outcome = FIT;
        for (size_t i = 0; i < LENGTH(wanted); i++)
            if (layout->major >= wanted[i].first_version &&
                layout->major <= wanted[i].last_version && !state->is_found[i])
                state->outcome = UNFIT;
    }
    return state->outcome == FIT ? &state->structures : NULL;
}

bool hotspot_is_unfit(const struct memory *memory)
{
    const struct state *state = process_state_get(memory, sizeof(*state), NULL);
    return state->outcome == UNFIT;
}
