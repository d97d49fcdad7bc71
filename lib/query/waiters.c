#include "query/waiters.h"

#include "base/text.h"

static bool is_standard_library(const struct profile *profile, const struct location *location)
{
    static const char *const modules[] = {"libc.so",   "libc-2.",   "libpthread", "ld-musl-",
                                          "libc.musl", "libstdc++", "libc++",     "[vdso]"};
    for (size_t i = 0; i < LENGTH(modules); i++)
        if (text_starts(profile_text(profile, location->module), modules[i]))
            return true;
    /* Parts of it are compiled into the program. */
    const char *function = profile_text(profile, location->function);
    return !location->language && (text_starts(function, "std::") || text_starts(function, "__"));
}

static struct wait_cause blame(const struct profile *profile, struct entry *entry,
                               enum waiter waiter)
{
    uint32_t callee = entry->node, node = profile->nodes.at[callee].parent;
    uint32_t mark = profile_location(profile, callee)->function;
    bool is_preempted = text_equal(profile_text(profile, mark), SCHEMA_PREEMPTED);
    while (node && profile_location(profile, node)->in_kernel)
        node = profile->nodes.at[node].parent;
    entry->node = node ?: entry->node;

    while (waiter == WAITER_CALLER && node &&
           is_standard_library(profile, profile_location(profile, node)))
        node = profile->nodes.at[callee = node].parent;
    entry->node = node ?: entry->node;
    return (struct wait_cause){
        is_preempted || !node ? mark : profile_location(profile, callee)->function, is_preempted};
}

struct wait_cause *waiters_blame(struct profile *profile, enum waiter waiter)
{
    struct wait_cause *causes = mem_zeroed(profile->entries.len, sizeof(*causes));
    for (size_t i = 0; i < profile->entries.len && (profile->detail & PROFILE_STACKS); i++)
        causes[i] = blame(profile, &profile->entries.at[i], waiter);
    return causes;
}
