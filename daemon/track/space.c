#include "track/space.h"

/* The kernel's default limit on mappings. munmap leaves no record, so ours could exceed it. */
enum { MAX_LIVE = 65536, MAX_REPLACED = 4096 };

static size_t first_ending_after(const struct space *space, uint64_t address)
{
    return vec_count_while(&space->live, mapping, mapping->end <= address);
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

static bool contains(const struct mapping *outer, const struct mapping *inner)
{
    return outer->module == inner->module && outer->start <= inner->start &&
           outer->end >= inner->end && outer->start - outer->offset == inner->start - inner->offset;
}

bool space_map(struct space *space, struct mapping mapping)
{
    size_t first = first_ending_after(space, mapping.start), after = first;
    while (after < space->live.len && space->live.at[after].start < mapping.end)
        after++;
    if (mapping.start >= mapping.end ||
        (after > first && contains(&space->live.at[first], &mapping)))
        return false;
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

const struct mapping *space_find(const struct space *space, uint64_t address, int64_t time)
{
    size_t index = first_ending_after(space, address);
    if (index < space->live.len && covers(&space->live.at[index], address, time))
        return &space->live.at[index];
    vec_each(mapping, &space->replaced)
        if (covers(mapping, address, time))
            return mapping;
    return NULL;
}

void space_inherit(struct space *child, const struct space *parent, int64_t time)
{
    space_free(child);
    vec_reserve(&child->live, parent->live.len);
    vec_each(mapping, &parent->live) {
        struct mapping copy = part_of(mapping, mapping->start, mapping->end);
        copy.since = time;
        copy.stored = false;
        vec_add(&child->live, copy);
    }
}

void space_forget(struct space *space, int64_t time)
{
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
    space_forget(space, 0);
    space_prune(space, INT64_MAX);
    vec_free(&space->live);
    vec_free(&space->replaced);
}
