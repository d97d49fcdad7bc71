#include "pmu/cgroup.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "pmu/directory.h"

enum { MAX_DEPTH = 12 };

/* The perf_event controller is in a hierarchy of its own if one is mounted, else in the unified. */
static const char *find_hierarchy(void)
{
    static const char *const places[] = {"/sys/fs/cgroup/perf_event", "/sys/fs/cgroup/unified",
                                         "/sys/fs/cgroup"};
    for (size_t i = 0; i < LENGTH(places); i++) {
        struct statfs here, above;
        if (statfs(places[i], &here) < 0 || statfs("/sys/fs/cgroup", &above) < 0)
            continue;
        bool is_a_mere_cgroup = above.f_type == CGROUP2_SUPER_MAGIC && i + 1 < LENGTH(places);
        if (!is_a_mere_cgroup &&
            (here.f_type == CGROUP2_SUPER_MAGIC || here.f_type == CGROUP_SUPER_MAGIC))
            return places[i];
    }
    return NULL;
}

struct search {
    const char *name;
    struct buffer path;
    unsigned depth;
    VEC(char *) found;
};

static void visit(void *context, int directory, const char *name)
{
    struct search *search = context;
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode))
        return;
    size_t before = search->path.len;
    buffer_printf(&search->path, "/%s", name);
    const char *rest = text_starts(name, search->name) ? name + strlen(search->name) : NULL;
    if (rest && (!*rest || strcmp(rest, ".service") == 0 || strcmp(rest, ".scope") == 0)) {
        vec_add(&search->found, mem_strdup(search->path.at));
    } else if (search->depth < MAX_DEPTH) {
        search->depth++;
        directory_each(directory, name, visit, search);
        search->depth--;
    }
    buffer_truncate(&search->path, before);
}

static int find_unit(int root, const char *name, char **path, struct error *error)
{
    struct search search = {.name = name};
    directory_each(root, ".", visit, &search);
    int result = 0;
    if (search.found.len > 1)
        result = fail(error, EINVAL,
                      "several cgroups are called '%s', such as %s and %s; give the whole path",
                      name, search.found.at[0], search.found.at[1]);
    else if (search.found.len)
        *path = TAKE(search.found.at[0]);
    vec_each(each, &search.found)
        free(*each);
    vec_free(&search.found);
    buffer_free(&search.path);
    return result;
}

int cgroup_open(struct cgroup *cgroup, const char *name, struct error *error)
{
    const char *hierarchy = find_hierarchy();
    AUTO_CLOSE int root = hierarchy ? open(hierarchy, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root < 0)
        return fail(
            error, ENOTSUP,
            "there is no cgroup hierarchy for perf events; mount cgroup2 on /sys/fs/cgroup");
    size_t prefix = strlen(hierarchy);
    const char *relative =
        strncmp(name, hierarchy, prefix) == 0 && (!name[prefix] || name[prefix] == '/')
            ? name + prefix
            : name;
    AUTO_FREE char *path = mem_printf("/%s", relative + strspn(relative, "/"));
    if (!strchr(name, '/') && faccessat(root, name, F_OK, 0) < 0) {
        char *unit = NULL;
        TRY(find_unit(root, name, &unit, error));
        if (unit) {
            free(path);
            path = unit;
        }
    }

    AUTO_FREE char *whole = mem_printf("%s%s", hierarchy, path), *real = realpath(whole, NULL);
    bool is_inside = *name && real && strncmp(real, hierarchy, prefix) == 0 &&
                     (!real[prefix] || real[prefix] == '/');
    int fd = is_inside ? open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return fail(error, ENOENT,
                    "there is no cgroup or running unit '%.200s'; systemd-cgls and "
                    "/proc/PID/cgroup show those that exist",
                    name);
    *cgroup = (struct cgroup){mem_strdup(real[prefix] ? real + prefix : "/"), fd};
    return 0;
}

bool cgroup_exists(const struct cgroup *cgroup)
{
    return faccessat(cgroup->fd, "cgroup.procs", F_OK, 0) == 0 || errno != ENOENT;
}

void cgroup_close(struct cgroup *cgroup)
{
    if (cgroup->path)
        close(cgroup->fd);
    free(TAKE(cgroup->path));
}
