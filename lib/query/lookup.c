#include "query/lookup.h"

#include "base/name.h"
#include "base/text.h"

enum { LONGEST_COMPARED = 200, WIDEST_QUOTED = 160 };

struct search {
    const struct profile *profile;
    const char *wanted;
    enum name_fit best;
    struct map *found, *seen;
};

static void consider(void *context, uint32_t node, uint64_t weight, uint64_t samples)
{
    (void)weight, (void)samples;
    struct search *search = context;
    const struct location *location = profile_location(search->profile, node);
    if (lookup_has(search->seen, location))
        return;
    uint32_t function = location->function, file = location_file(location);
    map_put(search->seen, function, file, 1);
    const char *name = profile_text(search->profile, function);
    enum name_fit fit =
        file ? name_fit_with_file(search->wanted, name, profile_text(search->profile, file))
             : name_fit(search->wanted, name);
    if (fit > search->best)
        map_free(search->found);
    if (fit >= search->best)
        map_put(search->found, function, file, search->best = fit);
}

static struct buffer clean_typed(ProtobufCBinaryData typed)
{
    struct buffer wanted = {0};
    buffer_extend(&wanted, 0);
    if (typed.len)
        text_add_clean(&wanted, typed.data, typed.len);
    return wanted;
}

static void match(const struct profile *profile, const char *wanted, struct map *found,
                  struct map *seen)
{
    /* A name may be given in full though it was too long to be stored so. */
    AUTO_FREE char *bounded = name_bound(wanted);
    profile_walk(profile, consider, NULL,
                 &(struct search){profile, bounded, FIT_LAST_PART, found, seen});
}

void lookup_match(const struct profile *profile, ProtobufCBinaryData typed, struct map *found)
{
    AUTO_BUFFER wanted = clean_typed(typed);
    AUTO_MAP seen = {0};
    match(profile, wanted.at, found, &seen);
}

int lookup_functions(const struct profile *profile, ProtobufCBinaryData typed, struct map *found)
{
    AUTO_BUFFER wanted = clean_typed(typed);
    AUTO_MAP seen = {0};
    match(profile, wanted.at, found, &seen);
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
    AUTO_FREE char *missing = name_shorten(wanted.at, WIDEST_QUOTED),
                   *offered = name_shorten_distinct(nearest, WIDEST_QUOTED);
    const char *events = profile->selection.recording.message.n_events > 1
                             ? "; or choose another event with --event"
                             : "";
    if (!text_is_near(missing, offered))
        return fail(profile->selection.query->error, ENOENT,
                    "no selected sample has the function '%s' in its stack" CURE
                    "'pmcctl report' lists those that they have%s",
                    missing, events);
    return fail(profile->selection.query->error, ENOENT,
                "no selected sample has the function '%s' in its stack" CURE
                "the nearest is '%s', and 'pmcctl report' lists them%s",
                missing, offered, events);
}
