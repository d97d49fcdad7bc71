#include "query/lookup.h"

#include "base/name.h"
#include "base/text.h"

enum { LONGEST_COMPARED = 200 };

struct search {
    const struct profile *profile;
    const char *wanted;
    enum name_fit best;
    struct map *found, seen;
};

static void consider(void *context, uint32_t node, uint64_t weight, uint64_t samples)
{
    (void)weight, (void)samples;
    struct search *search = context;
    uint32_t function = profile_location(search->profile, node)->function;
    if (map_get(&search->seen, function, 0))
        return;
    map_put(&search->seen, function, 0, 1);
    enum name_fit fit = name_fit(search->wanted, profile_text(search->profile, function));
    if (fit > search->best)
        map_free(search->found);
    if (fit >= search->best)
        map_put(search->found, function, 0, search->best = fit);
}

int lookup_functions(const struct profile *profile, ProtobufCBinaryData typed, struct map *found)
{
    AUTO_BUFFER wanted = {0};
    buffer_extend(&wanted, 0);
    if (typed.len)
        text_add_clean(&wanted, typed.data, typed.len);
    struct search search = {profile, wanted.at, FIT_LAST_PART, found};
    profile_walk(profile, consider, NULL, &search);
    AUTO_MAP seen = search.seen;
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
