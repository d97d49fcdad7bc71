#include "query/matching.h"

#include "base/name.h"
#include "base/text.h"

int matching_check(const struct profile *profile, const struct profile *base)
{
    const char *ours = profile->summary.event, *theirs = base->summary.event;
    bool are_clocks = strstr(ours, "-clock") && strstr(theirs, "-clock");
    if (!are_clocks && strcmp(ours, theirs) != 0)
        return fail(profile->selection.query->error, EINVAL,
                    "one side measured %s and the other %s, which cannot be compared" CURE
                    "choose an event of both with --event",
                    theirs, ours);
    return 0;
}

static bool are_one_recording(const Pmcd__Summary *summary, const Pmcd__Summary *base)
{
    return summary->recording->id == base->recording->id &&
           summary->recording->started_ns == base->recording->started_ns && /* in two files */
           text_equal(summary->recording->name, base->recording->name);     /* in a fleet */
}

double matching_scale(const Pmcd__Summary *summary, const Pmcd__Summary *base)
{
    double ours = (double)summary->until_ns - (double)summary->since_ns - (double)summary->gap_ns,
           theirs = (double)base->until_ns - (double)base->since_ns - (double)base->gap_ns;
    return are_one_recording(summary, base) && ours > 0 && theirs > 0 ? ours / theirs : 1;
}

static bool is_same_build(const struct profile *profile, const struct binary *ours,
                          const struct profile *other, const struct binary *theirs)
{
    return ours->build_id
               ? strcmp(profile_text(profile, ours->build_id),
                        profile_text(other, theirs->build_id)) == 0
               : ours->is_file && ours->size == theirs->size && ours->mtime_ns == theirs->mtime_ns;
}

static bool has_other_build(const struct profile *profile, const struct profile *other,
                            uint32_t module)
{
    vec_each(ours, &profile->binaries) {
        if (ours->name != module)
            continue;
        vec_each(theirs, &other->binaries)
            if (text_equal(profile_text(profile, module), profile_text(other, theirs->name)) &&
                !is_same_build(profile, ours, other, theirs))
                return true;
    }
    return false;
}

char *matching_name(const struct profile *profile, const struct profile *other,
                    const struct location *location)
{
    const char *function = profile_text(profile, location->function),
               *module = profile_text(profile, location->module);
    if (location->language)
        return mem_strdup(function);
    bool is_unnamed =
        text_starts(function, module) && text_starts(function + strlen(module), "+0x");
    return is_unnamed && has_other_build(profile, other, location->module)
               ? mem_printf("%s+0x*", module)
               : name_without_clone(function);
}

struct weighed_name {
    uint32_t name;
    uint64_t weight;
};
typedef VEC(struct weighed_name) name_list;

static int compare_weights(const void *a, const void *b)
{
    const struct weighed_name *first = a, *second = b;
    return COMPARE(second->weight, first->weight) ?: COMPARE(first->name, second->name);
}

/* Also marks each in `known`, under `side`. The heaviest come first. */
static name_list weigh_threads(const struct profile *profile, struct intern *names,
                               struct map *known, int side)
{
    enum { MOST_PAIRED = 64 };
    name_list list = {0};
    AUTO_MAP places = {0};
    vec_each(entry, &profile->entries) {
        uint32_t comm = profile->selection.tasks.at[entry->task].comm;
        if (!map_get(&places, comm, 0)) {
            vec_add(&list, {intern_text(names, profile_text(profile, comm))});
            map_put(&places, comm, 0, list.len);
            map_put(known, vec_last(&list)->name, side, 1);
        }
        list.at[map_get(&places, comm, 0) - 1].weight += entry->weight;
    }
    vec_sort(&list, compare_weights);
    list.len = MIN(list.len, MOST_PAIRED);
    return list;
}

void matching_pair_threads(const struct profile *profile, const struct profile *base,
                           struct intern *names, struct map *pairs)
{
    enum { BEFORE, AFTER };
    if (are_one_recording(&profile->summary, &base->summary))
        return;
    AUTO_MAP known = {0};
    name_list olds = weigh_threads(base, names, &known, BEFORE),
              news = weigh_threads(profile, names, &known, AFTER);
    vec_each(old, &olds) {
        vec_each(later, &news) {
            const char *was = intern_get(names, old->name), *is = intern_get(names, later->name);
            if (map_get(&known, old->name, AFTER) || map_get(&known, later->name, BEFORE) ||
                map_get(pairs, old->name, 0) || map_get(pairs, later->name, 0) ||
                !((old == olds.at && later == news.at) || text_is_near(was, is)))
                continue;
            AUTO_FREE char *both = mem_printf("%s → %s", was, is);
            map_put(pairs, old->name, 0, intern_text(names, both));
            map_put(pairs, later->name, 0, intern_text(names, both));
        }
    }
    vec_free(&olds);
    vec_free(&news);
}
