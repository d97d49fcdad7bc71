#include "pmu/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>

#include "base/mem.h"
#include "base/scope.h"

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

void directory_each(int parent, const char *path,
                    void (*visit)(void *context, int directory, const char *name), void *context)
{
    AUTO_CLOSE int directory = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct dirent **entries = NULL;
    int count = directory < 0 ? 0 : scandirat(directory, ".", &entries, is_visible, alphasort);
    for (int i = 0; i < count; i++) {
        visit(context, directory, entries[i]->d_name);
        free(entries[i]);
    }
}

struct search {
    const char *wanted;
    char *found;
    unsigned matches;
};

static void match_any_case(void *context, int directory, const char *name)
{
    (void)directory;
    struct search *search = context;
    if (strcasecmp(name, search->wanted) == 0 && !search->matches++)
        search->found = mem_strdup(name);
}

int directory_open_any_case(int directory, const char *name)
{
    if (!*name || *name == '.' || strchr(name, '/'))
        return -1;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    struct search search = {.wanted = name};
    directory_each(directory, ".", match_any_case, &search);
    AUTO_FREE char *found = search.found;
    return search.matches == 1 ? openat(directory, found, O_RDONLY | O_CLOEXEC) : -1;
}
