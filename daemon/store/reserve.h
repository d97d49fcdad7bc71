/*
 * Disk space that is set aside so that rows can still be removed on a full disk. Removing goes
 * through the WAL like any other change. So the WAL keeps some blocks beyond its end, and no page
 * is committed before the main file has a block for it: then a checkpoint can always empty the WAL.
 * Neither changes a file's size. A filesystem that cannot preallocate gives no such promise.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Before a commit that leaves the database with so many bytes. Fails only for lack of room. */
int reserve_pages(int db_fd, uint64_t bytes, struct error *error);
/* As far as there is room. Truncating the WAL gives the blocks up. */
void reserve_wal(const char *db_path, uint64_t bytes);
