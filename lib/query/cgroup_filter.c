#include "query/cgroup_filter.h"

#include "base/scope.h"
#include "base/text.h"

static const char *without_mount_point(const char *typed)
{
    static const char *const places[] = {"/sys/fs/cgroup/perf_event", "/sys/fs/cgroup/unified",
                                         "/sys/fs/cgroup/systemd", "/sys/fs/cgroup"};
    for (size_t i = 0; i < LENGTH(places); i++)
        if (text_starts(typed, places[i]) && strchr("/", typed[strlen(places[i])]))
            return typed[strlen(places[i])] ? typed + strlen(places[i]) : "/";
    return typed;
}

static void add_with_descendants(cgroup_filter *filter, const char *before, const char *glob,
                                 const char *after)
{
    vec_add(filter, mem_printf("%s%s%s", before, glob, after));
    vec_add(filter, mem_printf("%s%s%s/*", before, glob, after));
}

static void add_forms(cgroup_filter *filter, const char *glob)
{
    static const char *const unit_endings[] = {"", ".service", ".scope"};
    bool is_relative = *glob && *glob != '/';
    add_with_descendants(filter, "", glob, "");
    if (is_relative && strchr(glob, '/'))
        add_with_descendants(filter, "/", glob, "");
    else if (is_relative)
        for (size_t i = 0; i < LENGTH(unit_endings); i++)
            add_with_descendants(filter, "*/", glob, unit_endings[i]);
}

/* As a glob that matches just this text. */
static char *quoted(const char *text)
{
    struct buffer out = {0};
    for (; *text; text++)
        buffer_printf(&out, strchr("[*?", *text) ? "[%c]" : "%c", *text);
    return out.at;
}

cgroup_filter cgroup_filter_of(const char *typed, bool is_exact)
{
    cgroup_filter filter = {0};
    if (typed && is_exact)
        vec_add(&filter, quoted(typed));
    if (!typed || is_exact)
        return filter;
    AUTO_FREE char *glob = mem_strdup(without_mount_point(typed));
    for (size_t length = strlen(glob); length && glob[length - 1] == '/';)
        glob[--length] = '\0';
    add_forms(&filter, glob);
    AUTO_FREE char *literal = strchr(glob, '[') ? quoted(glob) : NULL;
    if (literal)
        add_forms(&filter, literal);
    /* The root's glob would be empty, and pass a cgroup that is unknown. */
    if (!*glob) {
        free(filter.at[0]);
        filter.at[0] = mem_strdup("/");
    }
    return filter;
}

bool cgroup_filter_passes(const cgroup_filter *filter, const char *path)
{
    vec_each(glob, filter)
        if (text_matches(*glob, path))
            return true;
    return !filter->len;
}

void cgroup_filter_release(cgroup_filter *filter)
{
    vec_each(glob, filter)
        free(*glob);
    vec_free(filter);
}
