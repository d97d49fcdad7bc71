#include "query/lookup.h"

#include "base/name.h"
#include "base/text.h"

enum { LONGEST_COMPARED = 200 };

int lookup_functions(const struct profile *profile, ProtobufCBinaryData typed, struct map *found)
{
    AUTO_BUFFER wanted = {0};
    buffer_extend(&wanted, 0);
    if (typed.len)
        text_add_clean(&wanted, typed.data, typed.len);
    AUTO_FREE bool *is_used = mem_zeroed(profile->nodes.len, sizeof(bool));
    vec_each(entry, &profile->entries)
        is_used[entry->node] = true;
    AUTO_MAP seen = {0};
    enum name_fit best = FIT_LAST_PART;
    for (size_t node = profile->nodes.len - 1; node; node--) {
        uint32_t function = profile_location(profile, node)->function;
        is_used[profile->nodes.at[node].parent] |= is_used[node];
        if (!is_used[node] || map_get(&seen, function, 0))
            continue;
        map_put(&seen, function, 0, 1);
        enum name_fit fit = name_fit(wanted.at, profile_text(profile, function));
        if (fit > best)
            map_free(found);
        if (fit >= best)
            map_put(found, function, 0, best = fit);
    }
    if (found->count || !seen.count)
        return 0;
    const char *nearest = "";
    size_t least = SIZE_MAX;
    map_each(slot, &seen) {
        const char *name = profile_text(profile, slot->a);
        size_t distance = strcasestr(name, wanted.at) ? strlen(name) / 16
                          : MAX(strlen(name), wanted.len) > LONGEST_COMPARED
                              ? LONGEST_COMPARED
                              : 4 + text_distance(wanted.at, name);
        if (distance < least || (distance == least && strcmp(name, nearest) < 0)) {
            least = distance;
            nearest = name;
        }
    }
    return fail(profile->selection.query->error, ENOENT,
                "no selected sample has the function '%.200s' in its stack; the nearest is "
                "'%.200s', and 'pmcctl report' lists them",
                wanted.at, nearest);
}
