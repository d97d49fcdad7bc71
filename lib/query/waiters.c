#include "query/waiters.h"

#include "base/text.h"
#include "heap/probes.h"
#include "query/marks.h"
#include "query/wait_time.h"

bool waiters_is_standard_library(const char *function, const char *module)
{
    static const char *const modules[] = {"libc.so",     "libc-2.",     "libpthread", "ld-musl-",
                                          "libc.musl",   "libstdc++",   "libc++",     "[vdso]",
                                          "libjemalloc", "libtcmalloc", HEAP_STEM};
    for (size_t i = 0; i < LENGTH(modules); i++)
        if (text_starts(module, modules[i]))
            return true;
    /* Parts of it are compiled into the program. */
    if (*function == '<' && strstr(function, " as alloc::")) /* in Rust, a trait of its library's */
        return true;
    function += *function == '<';
    return text_starts(function, "std::") || text_starts(function, "__") ||
           text_starts(function, "alloc::") || text_starts(function, "operator new");
}

bool waiters_is_call_helper(const struct profile *profile, const struct location *location)
{
    const char *function = profile_text(profile, location->function);
    return text_starts(function, "__syscall_cancel") ||
           text_equal(function, "__internal_syscall_cancel");
}

bool waiters_is_for_cpu(const char *mark)
{
    return text_equal(mark, SCHEMA_PREEMPTED) || text_equal(mark, SCHEMA_RUNNABLE) ||
           text_equal(mark, SCHEMA_THROTTLED);
}

bool waiters_apply(const struct selection *selection, bool is_asked)
{
    return selection_is_of(selection, SCHEMA_WAKERS) ||
           selection_is_of(selection, SCHEMA_SYSCALL) || selection_is_of(selection, SCHEMA_ALLOC) ||
           selection_is_of(selection, SCHEMA_INUSE) || (is_asked && wait_time_applies(selection));
}

static bool is_standard_library(const struct profile *profile, const struct location *location)
{
    const char *function = profile_text(profile, location->function),
               *module = profile_text(profile, location->module);
    if (!location->language)
        return waiters_is_standard_library(function, module);
    return location->language == LANGUAGE_JAVA
               ? text_starts(function, "java.") || text_starts(function, "jdk.") ||
                     text_starts(function, "sun.")
               : text_ends(module, "/threading.py") || text_ends(module, "/queue.py");
}

static struct wait_cause blame(const struct profile *profile, struct entry *entry,
                               enum waiter waiter)
{
    uint32_t callee = entry->first_node = entry->node, node = entry->node;
    while (marks_is_mark(profile, node))
        node = profile->nodes.at[callee = node].parent;
    uint32_t mark = profile_location(profile, callee)->function, leaf = node;
    bool is_preempted = waiters_is_for_cpu(profile_text(profile, mark));
    bool tells_enough = is_preempted || selection_is_of(&profile->selection, SCHEMA_SYSCALL);
    while (node && profile_location(profile, node)->in_kernel)
        node = profile->nodes.at[node].parent;
    while (node && profile->nodes.at[node].parent &&
           waiters_is_call_helper(profile, profile_location(profile, node)))
        node = profile->nodes.at[node].parent;
    entry->node = node ?: entry->node;

    while (waiter == WAITER_CALLER && node &&
           is_standard_library(profile, profile_location(profile, node)))
        node = profile->nodes.at[callee = node].parent;
    entry->node = node ?: entry->node;
    if (node == leaf && node == callee) /* it called the allocator itself */
        return (struct wait_cause){0};
    return (struct wait_cause){
        tells_enough || !node ? mark : profile_location(profile, callee)->function, is_preempted};
}

struct wait_cause *waiters_blame(struct profile *profile, enum waiter waiter)
{
    struct wait_cause *causes = mem_zeroed(profile->entries.len, sizeof(*causes));
    for (size_t i = 0; i < profile->entries.len && (profile->detail & PROFILE_STACKS); i++)
        causes[i] = blame(profile, &profile->entries.at[i], waiter);
    return causes;
}
