/* Notices when the database, its -wal or its -shm is removed, renamed or replaced. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum watched { WATCHED_DB, WATCHED_WAL, WATCHED_SHM, WATCHED_FILES };

struct file_watch {
    char *paths[WATCHED_FILES];
    ino_t inodes[WATCHED_FILES]; /* 0 for one that was missing from the start */
    int alarm;                   /* readable once something may have happened; or -1 */
};

/* Notes which files the names stand for now. An alarm is for a daemon that can be idle. */
void file_watch_begin(struct file_watch *watch, int db_fd, const char *db_path, bool with_alarm);
/* Also takes a zeroed one. */
void file_watch_end(struct file_watch *watch);
void file_watch_clear_alarm(const struct file_watch *watch);
/* Whether its name no longer leads to it. An I/O error is no sign of that. */
bool file_watch_has_moved(const struct file_watch *watch, enum watched file);
