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

double matching_scale(const Pmcd__Summary *summary, const Pmcd__Summary *base)
{
    double ours = (double)summary->until_ns - (double)summary->since_ns - (double)summary->gap_ns,
           theirs = (double)base->until_ns - (double)base->since_ns - (double)base->gap_ns;
    bool is_same =
        summary->recording->id == base->recording->id &&
        summary->recording->started_ns == base->recording->started_ns && /* in two files */

        text_equal(summary->recording->name, base->recording->name); /* in a fleet */
    return is_same && ours > 0 && theirs > 0 ? ours / theirs : 1;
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
