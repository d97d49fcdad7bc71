/* Reads which methods a compiled one is in, with all that is inlined, at each place in its code. */
#include "base/map.h"
#include "base/scope.h"
#include "base/stack.h"
#include "runtime/hotspot/blob.h"

enum { LARGEST_TABLE = 4 << 20 };

struct tables {
    const struct blob *blob;
    struct buffer methods, scopes, places;
    struct map known, by_offset;
};

static void release(struct tables *tables)
{
    buffer_free(&tables->methods);
    buffer_free(&tables->scopes);
    buffer_free(&tables->places);
    map_free(&tables->known);
    map_free(&tables->by_offset);
}

static void read_between(const struct tables *tables, struct buffer *table, uint64_t start,
                         uint64_t end)
{
    if (end > start && end - start <= LARGEST_TABLE)
        memory_append(tables->blob->memory, table, end - start, start);
}

/* They follow the code up to version 21. Later ones have them elsewhere, in two parts. */
static void read_tables(struct tables *tables)
{
    const struct blob *blob = tables->blob;
    const struct hotspot_structures *at = blob->at;
    if (!at->compiled_constants) {
        uint64_t scopes = blob_field(blob, at->compiled_scopes, 8),
                 places = blob_part(blob, at->compiled_places);
        read_between(tables, &tables->methods, blob_part(blob, at->compiled_metadata), scopes);
        read_between(tables, &tables->scopes, scopes, places);
        read_between(tables, &tables->places, places, blob_part(blob, at->compiled_dependencies));
        return;
    }
    uint64_t variables = blob_field(blob, at->blob_mutable_data, 8),
             constants = blob_field(blob, at->compiled_constants, 8),
             scopes = constants + blob_field(blob, at->compiled_scopes_offset, 4);
    read_between(tables, &tables->methods,
                 variables + blob_field(blob, at->blob_relocation_size, 4),
                 variables + blob_field(blob, at->blob_mutable_size, 4));
    read_between(tables, &tables->scopes, scopes,
                 constants + blob_field(blob, at->compiled_constants_size, 4));
    read_between(tables, &tables->places, constants + blob_field(blob, at->compiled_places, 4),
                 scopes);
}

static struct cursor from(const struct buffer *table, uint64_t offset)
{
    struct cursor in = cursor_over(table->at, table->len);
    cursor_take(&in, offset);
    return in;
}

static uint32_t add_scope(struct tables *tables, uint64_t method, uint32_t position,
                          uint32_t caller)
{
    return compiled_add_scope(
        tables->blob->code, &tables->known,
        (struct compiled_scope){method, hotspot_fingerprint(method), position, caller});
}

/* Each begins with its caller's offset, its method's number and its bytecode index + 1. */
static uint32_t read_scope(struct tables *tables, uint32_t offset, unsigned depth)
{
    uint32_t number = map_get(&tables->by_offset, offset, 0);
    if (number || depth == STACK_MAX_INLINED)
        return number;
    struct cursor in = from(&tables->scopes, offset);
    uint32_t caller_offset = hotspot_read_number(tables->blob->layout, &in);
    struct cursor method_in =
        from(&tables->methods, 8 * (uint64_t)(hotspot_read_number(tables->blob->layout, &in) - 1));
    uint32_t position = hotspot_read_number(tables->blob->layout, &in);
    uint64_t method = cursor_u64(&method_in);
    uint32_t caller = caller_offset && method ? read_scope(tables, caller_offset, depth + 1) : 0;
    if (in.failed || !method || (caller_offset && !caller))
        return 0;
    number = add_scope(tables, method, position, caller);
    if (number)
        map_put(&tables->by_offset, offset, 0, number);
    return number;
}

bool blob_read_scopes(const struct blob *blob)
{
    const struct hotspot_structures *at = blob->at;
    CLEANUP(release) struct tables tables = {blob};
    read_tables(&tables);
    add_scope(&tables, blob_field(blob, at->compiled_method ?: at->compiled_own_method, 8),
              HOTSPOT_NO_POSITION, 0);

    /* A place is given by where it ends, which for a call is its return address. */
    uint32_t start = 0;
    for (uint64_t place = 0; place < tables.places.len; place += MAX(at->place_bytes % 256, 8)) {
        struct cursor end_in = from(&tables.places, place + at->place_offset),
                      scope_in = from(&tables.places, place + at->place_scope);
        uint32_t end = cursor_u32(&end_in), scope = cursor_u32(&scope_in);
        if (!scope || end <= start)
            continue;
        compiled_add_row(blob->code, start, read_scope(&tables, scope, 0));
        start = end;
    }
    compiled_add_row(blob->code, start, 0);
    return tables.places.len;
}
