#include "model/snapshot.h"

struct snapshot *snapshot_new(const struct mapping *mappings, size_t count, uint64_t family)
{
    static atomic_uint_fast64_t last_serial;
    struct snapshot *snapshot = mem_alloc(sizeof(*snapshot) + count * sizeof(*mappings));
    uint64_t serial = ++last_serial;
    *snapshot = (struct snapshot){serial, family ?: serial, .references = 1, .len = count};
    for (size_t i = 0; i < count; i++) {
        struct mapping *mapping = &snapshot->at[i];
        *mapping = mappings[i];
        mapping->is_published = mapping->is_inherited = true;
        module_ref(mapping->module);
        snapshot->has_generated_code |= mapping->module->kind == MODULE_GENERATED;
    }
    return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

void snapshot_unref(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references)
        return;
    for (size_t i = 0; i < snapshot->len; i++)
        module_unref(snapshot->at[i].module);
    free(snapshot);
}
