#include "store/file_watch.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/scope.h"

void file_watch_begin(struct file_watch *watch, int db_fd, const char *db_path, bool with_alarm)
{
    static const char *const suffixes[] = {
        [WATCHED_DB] = "", [WATCHED_WAL] = "-wal", [WATCHED_SHM] = "-shm"};
    /* Without an alarm, the next commit notices. */
    watch->alarm = with_alarm ? inotify_init1(IN_CLOEXEC | IN_NONBLOCK) : -1;
    for (int file = 0; file < WATCHED_FILES; file++) {
        char *path = watch->paths[file] = mem_printf("%s%s", db_path, suffixes[file]);
        /* While a file is open, its removal shows only as a change of its link count. */
        if (watch->alarm >= 0)
            inotify_add_watch(watch->alarm, path, IN_ATTRIB | IN_MOVE_SELF);
        struct stat status;
        int result = file == WATCHED_DB ? fstat(db_fd, &status) : stat(path, &status);
        watch->inodes[file] = result == 0 ? status.st_ino : 0;
    }
}

void file_watch_end(struct file_watch *watch)
{
    if (watch->paths[WATCHED_DB])
        scope_close(&watch->alarm);
    for (int file = 0; file < WATCHED_FILES; file++)
        free(TAKE(watch->paths[file]));
}

void file_watch_clear_alarm(const struct file_watch *watch)
{
    char events[4096];
    while (read(watch->alarm, events, sizeof(events)) > 0) {
    }
}

bool file_watch_has_moved(const struct file_watch *watch, enum watched file)
{
    struct stat status;
    if (stat(watch->paths[file], &status) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return status.st_ino != watch->inodes[file];
}
