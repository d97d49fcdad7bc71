#include "query/waiters.h"

#include "base/text.h"

bool waiters_is_standard_library(const char *function, const char *module)
{
    static const char *const modules[] = {"libc.so",   "libc-2.",   "libpthread", "ld-musl-",
                                          "libc.musl", "libstdc++", "libc++",     "[vdso]"};
    for (size_t i = 0; i < LENGTH(modules); i++)
        if (text_starts(module, modules[i]))
            return true;
    /* Parts of it are compiled into the program. */
    return text_starts(function, "std::") || text_starts(function, "__");
}

static bool is_standard_library(const struct profile *profile, const struct location *location)
{
    return !location->language &&
           waiters_is_standard_library(profile_text(profile, location->function),
                                       profile_text(profile, location->module));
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
