#include "query/frames.h"

#include "query/lookup.h"

_Static_assert(LANGUAGES <= 8, "a set of languages must fit a byte");

static bool has_application_code(const struct profile *profile)
{
    vec_each(location, &profile->locations)
        if (location->language)
            return true;
    return false;
}

/* A new array with a bit for each language of a node and its callers. */
static uint8_t *find_languages(const struct profile *profile)
{
    uint8_t *sets = mem_zeroed(profile->nodes.len, sizeof(*sets));
    for (size_t node = 1; node < profile->nodes.len; node++) {
        uint8_t language = profile_location(profile, node)->language;
        sets[node] = sets[profile->nodes.at[node].parent] | (language ? 1U << language : 0);
    }
    return sets;
}

void frames_list_languages(struct profile *profile)
{
    if (!has_application_code(profile))
        return;
    /* Not by the locations: some are only in stacks that the selected ones borrow from. */
    AUTO_FREE uint8_t *sets = find_languages(profile);
    unsigned all = 0;
    vec_each(entry, &profile->entries)
        all |= sets[entry->node];
    profile->summary.languages = profile->languages;
    for (enum language language = 0; language < LANGUAGES; language++)
        if (all & 1U << language)
            profile->languages[profile->summary.n_languages++] = (char *)language_name(language);
}

static bool is_focus_in_runtime(const struct profile *profile)
{
    AUTO_MAP found = {0};
    if (!profile->focus.len || !profile->summary.n_languages)
        return false;
    lookup_match(profile, profile->focus, &found);
    bool is_in_runtime = false;
    vec_each(location, &profile->locations) {
        if (!lookup_has(&found, location))
            continue;
        if (location->language)
            return false;
        is_in_runtime |= location->is_runtime;
    }
    return is_in_runtime;
}

Pmcd__Filter__Frames frames_choose(const struct profile *profile, const struct profile *base)
{
    Pmcd__Filter__Frames asked = profile->selection.frames;
    if (asked != PMCD__FILTER__FRAMES__FRAMES_DEFAULT && asked != PMCD__FILTER__FRAMES__FRAMES_AUTO)
        return asked;
    if (base && !base->summary.n_languages != !profile->summary.n_languages)
        return PMCD__FILTER__FRAMES__FRAMES_NATIVE;
    return asked == PMCD__FILTER__FRAMES__FRAMES_DEFAULT || is_focus_in_runtime(profile)
               ? PMCD__FILTER__FRAMES__FRAMES_ALL
               : PMCD__FILTER__FRAMES__FRAMES_APP;
}

static void rebuild_tree(struct profile *profile, Pmcd__Filter__Frames frames)
{
    AUTO_FREE uint8_t *languages = find_languages(profile);
    size_t count = profile->nodes.len;
    AUTO_FREE struct node *old = profile_take_nodes(profile);
    AUTO_FREE uint32_t *moved = mem_zeroed(count, sizeof(*moved));
    for (size_t node = 1; node < count; node++) {
        const struct location *location = &profile->locations.at[old[node].location];
        bool is_left_out = frames == PMCD__FILTER__FRAMES__FRAMES_NATIVE
                               ? location->language
                               : location->is_runtime && languages[node];
        uint32_t parent = moved[old[node].parent];
        moved[node] = is_left_out ? parent : profile_add_child(profile, parent, old[node].location);
    }
    vec_each(entry, &profile->entries) {
        /* Compiled code has no native frame, and its time must not fall to its native caller. */
        bool is_compiled =
            frames == PMCD__FILTER__FRAMES__FRAMES_NATIVE &&
            language_is_compiled(profile->locations.at[old[entry->node].location].language);
        /* Every entry must have a leaf. */
        entry->node = is_compiled ? profile_add_stand_in(profile, moved[entry->node], "[jit]")
                                  : moved[entry->node] ?: profile_add_stand_in(profile, 0, "[unknown]");
    }
    map_free(&profile->children);
}

void frames_apply(struct profile *profile, Pmcd__Filter__Frames frames)
{
    profile->summary.frames = frames == PMCD__FILTER__FRAMES__FRAMES_APP      ? "app"
                              : frames == PMCD__FILTER__FRAMES__FRAMES_NATIVE ? "native"
                                                                              : "all";
    if (profile->summary.n_languages && frames != PMCD__FILTER__FRAMES__FRAMES_ALL)
        rebuild_tree(profile, frames);
}

bool frames_keep_leaves(const struct selection *selection)
{
    return selection->frames == PMCD__FILTER__FRAMES__FRAMES_DEFAULT ||
           selection->frames == PMCD__FILTER__FRAMES__FRAMES_ALL;
}
