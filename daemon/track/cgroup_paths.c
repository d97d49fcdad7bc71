#include "track/cgroup_paths.h"

#include <fts.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "track/procfs.h"

enum { MAX_PATHS = 16384, SCAN_REST_FACTOR = 100 };

void cgroup_paths_release(struct cgroup_paths *paths)
{
    map_each(slot, &paths->paths)
        free(slot->pointer);
    map_free(&paths->paths);
}

/* The kernel neither reuses an id nor renames a cgroup, so what is known stays true. */
void cgroup_paths_add(struct cgroup_paths *paths, uint64_t id, const char *path)
{
    if (map_get(&paths->paths, id, 0))
        return;
    if (paths->paths.count >= MAX_PATHS)
        cgroup_paths_release(paths);
    map_put_pointer(&paths->paths, id, 0, mem_strdup(path));
}

void cgroup_paths_look_up(struct cgroup_paths *paths, const char *path)
{
    if (!paths->hierarchy || !path)
        return;
    AUTO_FREE char *whole = mem_printf("%s%s", paths->hierarchy, path);
    struct stat status;
    if (stat(whole, &status) == 0)
        cgroup_paths_add(paths, status.st_ino, path);
}

/* For a cgroup that the thread has left already. Rests between scans keep their cost small. */
static void scan_for(struct cgroup_paths *paths, uint64_t id)
{
    int64_t began = clock_monotonic();
    if (began < paths->next_scan)
        return;
    FTS *tree = fts_open((char *[]){(char *)paths->hierarchy, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!tree)
        return;
    FTSENT *entry;
    while ((entry = fts_read(tree)) && (entry->fts_info != FTS_D || entry->fts_ino != id)) {
    }
    if (entry)
        cgroup_paths_add(paths, id,
                         entry->fts_level ? entry->fts_path + strlen(paths->hierarchy) : "/");
    fts_close(tree);
    /* A few in a row are let through, since a process can pass through several cgroups at once. */
    paths->next_scan =
        MAX(paths->next_scan, began - SECOND) + (clock_monotonic() - began) * SCAN_REST_FACTOR;
}

const char *cgroup_paths_find(struct cgroup_paths *paths, uint64_t id, int proc, uint32_t tid)
{
    const char *known = map_get_pointer(&paths->paths, id, 0);
    if (known)
        return known;
    AUTO_FREE char *present = procfs_cgroup(proc, tid);
    cgroup_paths_look_up(paths, present);
    if (!map_get(&paths->paths, id, 0))
        scan_for(paths, id);
    return map_get_pointer(&paths->paths, id, 0);
}
