#include "pmu/cgroup.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "pmu/directory.h"
#include "pmu/perf.h"

#define MOUNTS "/sys/fs/cgroup"
enum { MAX_DEPTH = 12, LARGEST_LIST = 1 << 20 };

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

/* Whether a list as in /proc/PID/cgroup has the perf_event controller in a v1 hierarchy. */
static bool is_on_v1(const struct buffer *list)
{
    return strstr(buffer_text(list), "perf_event:/") || strstr(buffer_text(list), "perf_event,");
}

const char *cgroup_hierarchy_of_samples(void)
{
    /* The kernel fixes these two. With others, we see a part of the hierarchy as if it were all. */
    static const uint64_t root_id = 1, root_namespace = 0xEFFFFFFB;
    const char *hierarchy = find_hierarchy();
    struct statfs filesystem;
    struct stat root, namespace;
    AUTO_BUFFER own = {0};
    if (!hierarchy || statfs(hierarchy, &filesystem) < 0 ||
        filesystem.f_type != CGROUP2_SUPER_MAGIC || stat(hierarchy, &root) < 0 ||
        root.st_ino != root_id || stat("/proc/self/ns/cgroup", &namespace) < 0 ||
        namespace.st_ino != root_namespace ||
        file_read(AT_FDCWD, "/proc/self/cgroup", LARGEST_LIST, &own) < 0 || is_on_v1(&own))
        return NULL;
    struct perf_event_attr attr = perf_dummy();
    attr.sample_type = PERF_SAMPLE_CGROUP;
    AUTO_CLOSE int fd = perf_open(&attr, (struct perf_place){0, -1, false}, -1);
    return fd >= 0 ? hierarchy : NULL;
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
        result =
            fail(error, EINVAL,
                 "several cgroups are called '%s', such as %s and %s" CURE "give the whole path",
                 name, search.found.at[0], search.found.at[1]);
    else if (search.found.len)
        *path = TAKE(search.found.at[0]);
    vec_each(each, &search.found)
        free(*each);
    vec_free(&search.found);
    buffer_free(&search.path);
    return result;
}

struct elsewhere {
    const char *name;
    char *found; /* its whole path */
};

static void look_in_v1(void *context, int directory, const char *hierarchy)
{
    struct elsewhere *search = context;
    AUTO_CLOSE int root = openat(directory, hierarchy, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs filesystem;
    if (search->found || fstatfs(root, &filesystem) < 0 || filesystem.f_type != CGROUP_SUPER_MAGIC)
        return;
    AUTO_FREE char *path = NULL, *members = mem_printf("./%s/cgroup.procs", search->name);
    if (faccessat(root, members, F_OK, 0) == 0)
        path = mem_printf("/%s", search->name + strspn(search->name, "/"));
    else if (!strchr(search->name, '/'))
        find_unit(root, search->name, &path, &(struct error){0});
    if (path)
        search->found = mem_printf(MOUNTS "/%s%s", hierarchy, path);
}

static int explain_missing(const char *name, const char *hierarchy, struct error *error)
{
    struct elsewhere search = {name};
    struct statfs filesystem;
    if (*name == '/' && statfs(name, &filesystem) == 0 && filesystem.f_type == CGROUP_SUPER_MAGIC)
        search.found = mem_strdup(name);
    else if (*name)
        directory_each(AT_FDCWD, MOUNTS, look_in_v1, &search);
    AUTO_FREE char *found = search.found;
    if (!found)
        return fail(error, ENOENT,
                    "there is no cgroup or running unit '%.200s'" CURE
                    "systemd-cgls and /proc/PID/cgroup show those that exist",
                    name);
    return fail(error, ENOTSUP,
                "%.200s is a cgroup v1 group, and the kernel can measure only the groups in %s" CURE
                "name its processes' group there, or give -p the pids in its cgroup.procs",
                found, hierarchy);
}

int cgroup_open(struct cgroup *cgroup, const char *name, struct error *error)
{
    const char *hierarchy = find_hierarchy();
    AUTO_CLOSE int root = hierarchy ? open(hierarchy, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root < 0)
        return fail(error, ENOTSUP,
                    "there is no cgroup hierarchy for perf events" CURE
                    "mount cgroup2 on /sys/fs/cgroup");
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
        return explain_missing(name, hierarchy, error);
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
