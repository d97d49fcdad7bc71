#include "model/space.h"

/* The kernel's default limit on mappings. munmap leaves no record, so ours could exceed it. */
enum { MAX_LIVE = 65536, MAX_REPLACED = 4096 };

static bool is_borrowed(const struct space *space)
{
    return space->inherited && space->snapshot == space->inherited;
}

struct mappings space_mappings(const struct space *space)
{
    return is_borrowed(space) ? (struct mappings){space->inherited->at, space->inherited->len}
                              : (struct mappings){space->live.at, space->live.len};
}

static size_t first_ending_after(struct mappings mappings, uint64_t address)
{
    return vec_count_while(&mappings, mapping, mapping->end <= address);
}

static struct mapping as_inherited(const struct space *space, struct mapping mapping)
{
    mapping.since = space->forked;
    if (mapping.module->kind == MODULE_GENERATED && space->generated)
        mapping.module = space->generated->module;
    return mapping;
}

static void prepare_change(struct space *space)
{
    if (is_borrowed(space)) {
        vec_each(mapping, space->inherited) {
            vec_add(&space->live, as_inherited(space, *mapping));
            module_ref(vec_last(&space->live)->module);
        }
    }
    snapshot_unref(TAKE(space->snapshot));
}

static void retire(struct space *space, struct mapping mapping, int64_t time)
{
    mapping.until = time;
    if (space->replaced.len < MAX_REPLACED)
        vec_add(&space->replaced, mapping);
    else
        module_unref(mapping.module);
}

static struct mapping part_of(const struct mapping *whole, uint64_t start, uint64_t end)
{
    struct mapping part = *whole;
    part.start = start;
    part.end = end;
    part.offset += start - whole->start;
    module_ref(part.module);
    return part;
}

static bool contains(const struct space *space, const struct mapping *known,
                     const struct mapping *inner)
{
    struct mapping outer = is_borrowed(space) ? as_inherited(space, *known) : *known;
    return outer.module == inner->module && outer.start <= inner->start &&
           outer.end >= inner->end && outer.start - outer.offset == inner->start - inner->offset;
}

bool space_map(struct space *space, struct mapping mapping)
{
    struct mappings now = space_mappings(space);
    size_t first = first_ending_after(now, mapping.start), after = first;
    while (after < now.len && now.at[after].start < mapping.end)
        after++;
    if (mapping.start >= mapping.end ||
        (after > first && contains(space, &now.at[first], &mapping)))
        return false;
    prepare_change(space);
    if (space->live.len >= MAX_LIVE) {
        space_forget(space, mapping.since);
        first = after = 0;
    }

    struct mapping pieces[3];
    size_t count = 0;
    const struct mapping *live = space->live.at;
    mapping.until = INT64_MAX;
    if (after > first && live[first].start < mapping.start)
        pieces[count++] = part_of(&live[first], live[first].start, mapping.start);
    pieces[count++] = part_of(&mapping, mapping.start, mapping.end);
    if (after > first && live[after - 1].end > mapping.end)
        pieces[count++] = part_of(&live[after - 1], mapping.end, live[after - 1].end);
    for (size_t i = first; i < after; i++)
        retire(space, live[i], mapping.since);

    size_t tail = space->live.len - after;
    vec_reserve(&space->live, first + count + tail);
    memmove(space->live.at + first + count, space->live.at + after, tail * sizeof(mapping));
    memcpy(space->live.at + first, pieces, count * sizeof(mapping));
    space->live.len = first + count + tail;
    return true;
}

static bool covers(const struct mapping *mapping, uint64_t address, int64_t time)
{
    return address >= mapping->start && address < mapping->end && time >= mapping->since &&
           time < mapping->until;
}

static const struct mapping *find_inherited(const struct space *space, const struct mapping *found,
                                            int64_t time)
{
    if (time < space->forked)
        return NULL;
    if (found->module->kind != MODULE_GENERATED || !space->generated)
        return found;
    *space->generated = as_inherited(space, *found);
    return space->generated;
}

const struct mapping *space_find(const struct space *space, uint64_t address, int64_t time)
{
    struct mappings now = space_mappings(space);
    size_t index = first_ending_after(now, address);
    if (index < now.len && covers(&now.at[index], address, time))
        return is_borrowed(space) ? find_inherited(space, &now.at[index], time) : &now.at[index];
    vec_each(mapping, &space->replaced)
        if (covers(mapping, address, time))
            return mapping;
    return NULL;
}

void space_inherit(struct space *child, struct space *parent, int64_t time)
{
    space_free(child);
    if (!parent->snapshot)
        parent->snapshot = snapshot_new(parent->live.at, parent->live.len, parent->family);
    child->family = parent->family = parent->snapshot->family;
    child->inherited = snapshot_ref(parent->snapshot);
    child->snapshot = snapshot_ref(parent->snapshot);
    child->forked = time;
}

void space_own_generated_code(struct space *child, struct module *module)
{
    child->generated = NEW(struct mapping);
    child->generated->module = module;
}

void space_forget(struct space *space, int64_t time)
{
    prepare_change(space);
    vec_each(mapping, &space->live)
        retire(space, *mapping, time);
    space->live.len = 0;
}

void space_prune(struct space *space, int64_t horizon)
{
    size_t kept = 0;
    vec_each(mapping, &space->replaced) {
        if (mapping->until > horizon)
            space->replaced.at[kept++] = *mapping;
        else
            module_unref(mapping->module);
    }
    space->replaced.len = kept;
}

void space_free(struct space *space)
{
    snapshot_unref(TAKE(space->inherited));
    space_forget(space, 0);
    space_prune(space, INT64_MAX);
    vec_free(&space->live);
    vec_free(&space->replaced);
    if (space->generated)
        module_unref(space->generated->module);
    free(space->generated);
    *space = (struct space){0};
}
