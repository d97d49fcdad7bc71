#include "track/mapped_id.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/thread.h"
#include "base/time_share.h"
#include "system/safe_open.h"

enum { MAX_THREADS = 4, LARGEST_MAPS = 16 << 20 };
static const int64_t timeout = 250 * MILLISECOND;
/* The caller may wait for a second at a stretch, but in the long run for a tenth of its time. */
static const struct time_share waiting = {.one_in = 10, .burst = SECOND};
static int64_t paid_until;

/* Those that are stuck keep their place, which bounds the time that dead servers can cost. */
static atomic_int threads;

/* Freed by whichever of the two threads is done with it last. */
struct lookup {
    atomic_int references;
    sem_t done;
    int fd;
    bool is_found;
    uint64_t device, inode;
};

static void lookup_unref(struct lookup *lookup)
{
    if (--lookup->references)
        return;
    sem_destroy(&lookup->done);
    free(lookup);
}

static void find_in_own_maps(struct lookup *lookup, const void *mapping)
{
    AUTO_BUFFER text = {0};
    if (file_read(AT_FDCWD, "/proc/self/maps", LARGEST_MAPS, &text) < 0)
        return;
    for (struct cursor in = cursor_over(text.at, text.len); in.left && !lookup->is_found;) {
        struct cursor line = cursor_until(&in, '\n');
        if (cursor_number(&line, 16) != (uintptr_t)mapping)
            continue;
        for (int field = 0; field < 3; field++) /* its end, permissions and offset */
            cursor_until(&line, ' ');
        uint64_t major = cursor_number(&line, 16);
        cursor_accept(&line, ":");
        lookup->device = makedev(major, cursor_number(&line, 16));
        lookup->inode = cursor_number(&line, 10);
        lookup->is_found = !line.failed;
    }
}

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    struct statfs filesystem;
    bool is_overlay =
        fstatfs(lookup->fd, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
    int fd = is_overlay ? safe_reopen(lookup->fd) : -1;
    void *mapping = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (mapping != MAP_FAILED) {
        find_in_own_maps(lookup, mapping);
        munmap(mapping, 1);
    }
    scope_close(&fd);
    scope_close(&lookup->fd);
    threads--;
    sem_post(&lookup->done);
    lookup_unref(lookup);
    return NULL;
}

bool mapped_id_of(int fd, uint64_t *device, uint64_t *inode)
{
    int64_t began = clock_monotonic();
    bool may_try = threads < MAX_THREADS && time_share_allows(waiting, paid_until, began);
    AUTO_CLOSE int copy = may_try ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0)
        return false;
    struct lookup *lookup = NEW(struct lookup);
    lookup->references = 2;
    lookup->fd = copy;
    sem_init(&lookup->done, 0, 0);
    pthread_t thread;
    struct error ignored;
    threads++;
    if (thread_start(&thread, "pmcd-map", look_up, lookup, &ignored) < 0) {
        threads--;
        free(lookup);
        return false;
    }
    take_fd(&copy);
    pthread_detach(thread);

    struct timespec until = clock_deadline(clock_monotonic() + timeout);
    bool is_found = sem_clockwait(&lookup->done, CLOCK_MONOTONIC, &until) == 0 && lookup->is_found;
    paid_until = time_share_spend(waiting, paid_until, began, clock_monotonic());
    if (is_found) {
        *device = lookup->device;
        *inode = lookup->inode;
    }
    lookup_unref(lookup);
    return is_found;
}
