#include "track/cgroup_paths.h"

#include <fts.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/time_share.h"
#include "system/procfs.h"

enum { MAX_PATHS = 16384 };
static const struct time_share scan_share = {.one_in = 100, .burst = 100 * MILLISECOND};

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

/* For a cgroup that the thread has left already. */
static void scan_for(struct cgroup_paths *paths, uint64_t id, int64_t began)
{
    if (!time_share_allows(scan_share, paths->scans_paid_until, began))
        return;
    /* By our own CPU time, so that a busy machine does not make it give up. */
    int64_t spent_before = clock_read(CLOCK_THREAD_CPUTIME_ID), spent = 0;
    FTS *tree = fts_open((char *[]){(char *)paths->hierarchy, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!tree)
        return;
    for (FTSENT *entry; spent < scan_share.burst && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D)
            continue;
        spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - spent_before;
        if (entry->fts_ino == id) {
            cgroup_paths_add(paths, id,
                             entry->fts_level ? entry->fts_path + strlen(paths->hierarchy) : "/");
            break;
        }
    }
    fts_close(tree);
    spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - spent_before;
    paths->scans_paid_until =
        time_share_spend(scan_share, paths->scans_paid_until, began, began + spent);
}

const char *cgroup_paths_find(struct cgroup_paths *paths, uint64_t id, int proc, uint32_t tid)
{
    const char *known = map_get_pointer(&paths->paths, id, 0);
    if (known)
        return known;
    int64_t now = clock_monotonic();
    if (id == paths->missed_id && now - paths->missed_time < SECOND)
        return NULL;
    AUTO_FREE char *present = procfs_cgroup(proc, tid);
    cgroup_paths_look_up(paths, present);
    if (!map_get(&paths->paths, id, 0))
        scan_for(paths, id, now);
    known = map_get_pointer(&paths->paths, id, 0);
    if (!known) {
        paths->missed_id = id;
        paths->missed_time = now;
    }
    return known;
}
