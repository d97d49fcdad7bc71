#include "store/mapping_sets.h"

#include "store/bulk.h"
#include "store/segment.h"

struct set_mapping {
    int64_t set_id, module_id;
    uint64_t start, size, offset;
    uint32_t since_version, until_version; /* the latter is 0 while it has no end */
};

struct mapping_set {
    int64_t id;
    uint32_t version;
    VEC(struct set_mapping) latest; /* the rows of that version, by address */
};

static struct mapping_set *set_of(struct segment *segment, uint64_t family)
{
    struct mapping_sets *sets = &segment->mapping_sets;
    if (!map_get(&sets->numbers, family, 0)) {
        vec_add(&sets->sets, {.id = ++segment->writer->last_set_id});
        map_put(&sets->numbers, family, 0, sets->sets.len);
    }
    return &sets->sets.at[map_get(&sets->numbers, family, 0) - 1];
}

static bool is_same(const struct set_mapping *a, const struct set_mapping *b)
{
    return a->start == b->start && a->size == b->size && a->offset == b->offset &&
           a->module_id == b->module_id;
}

static void end_row(struct mapping_sets *sets, struct set_mapping row, uint32_t version)
{
    row.until_version = version;
    vec_add(&sets->changes, row);
}

static void add_version(struct segment *segment, struct mapping_set *set,
                        const struct snapshot *snapshot)
{
    struct mapping_sets *sets = &segment->mapping_sets;
    const struct mapping_set before = *set;
    *set = (struct mapping_set){before.id, before.version + 1};
    size_t old = 0;
    vec_each(mapping, snapshot) {
        struct set_mapping row = {set->id,
                                  segment_add_module(segment, mapping->module),
                                  mapping->start,
                                  mapping->end - mapping->start,
                                  mapping_file_offset(mapping),
                                  set->version};
        while (old < before.latest.len && before.latest.at[old].start <= row.start &&
               !is_same(&before.latest.at[old], &row))
            end_row(sets, before.latest.at[old++], set->version);
        if (old < before.latest.len && is_same(&before.latest.at[old], &row))
            row = before.latest.at[old++];
        else
            vec_add(&sets->changes, row);
        vec_add(&set->latest, row);
    }
    while (old < before.latest.len)
        end_row(sets, before.latest.at[old++], set->version);
    sets->size += 1 + set->latest.len - before.latest.len;
    free(before.latest.at);
    map_put(&sets->versions, snapshot->serial, 0, set->version);
}

void mapping_sets_add(struct segment *segment, struct inheritance_row *row)
{
    const struct map *versions = &segment->mapping_sets.versions;
    struct mapping_set *set = set_of(segment, row->snapshot->family);
    if (!map_get(versions, row->snapshot->serial, 0))
        add_version(segment, set, row->snapshot);
    row->set_id = set->id;
    row->version = (int64_t)map_get(versions, row->snapshot->serial, 0);
}

void mapping_sets_write(const struct segment *segment)
{
    const struct mapping_sets *sets = &segment->mapping_sets;
    AUTO_BULK heads = {segment->writer, "mapping_set"}, rows = {segment->writer, "set_mapping"};
    for (size_t i = sets->sets_written; i < sets->sets.len; i++)
        bulk_add(&heads,
                 DB_VALUES(db_integer(sets->sets.at[i].id), db_integer(segment->recording_id),
                           db_integer(segment->first_id)));
    vec_each(row, &sets->changes)
        bulk_add(&rows,
                 DB_VALUES(db_integer(row->set_id), db_integer((int64_t)row->start),
                           db_integer(row->since_version), db_optional(row->until_version, 0),
                           db_integer((int64_t)row->size), db_integer((int64_t)row->offset),
                           db_integer(row->module_id)));
}

void mapping_sets_committed(struct mapping_sets *sets)
{
    vec_free(&sets->changes);
    sets->sets_written = sets->sets.len;
}

void mapping_sets_release(struct mapping_sets *sets)
{
    vec_each(set, &sets->sets)
        vec_free(&set->latest);
    vec_free(&sets->sets);
    vec_free(&sets->changes);
    map_free(&sets->numbers);
    map_free(&sets->versions);
}
