#include "store/disk.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/units.h"
#include "store/file.h"

enum {
    PAGE = 4096,
    SMALLEST_CAP = 1 << 20,
    SMALLEST_WAL = 128 << 10,
    USUAL_WAL = 8 << 20,
    LARGEST_WAL = 256 << 20,
    SMALLEST_SEGMENT = 128 << 10,
    FEWEST_ROWS = 256,
};

static void measure_filesystem(struct disk *disk, const char *path)
{
    const struct headroom *headroom = &disk->limits.min_free;
    struct statvfs filesystem;
    disk->files = db_file_bytes(path);
    /* Some give no size at all. */
    bool is_known = statvfs(path, &filesystem) == 0 && filesystem.f_blocks;
    disk->free = is_known ? filesystem.f_bavail * filesystem.f_frsize : 0;
    disk->reserve = !is_known ? 0 : headroom->bytes ?: (uint64_t)((double)(filesystem.f_blocks * filesystem.f_frsize) * headroom->percent / 100);
    disk->cap = disk->limits.max_bytes ?: UINT64_MAX;
    /* If others have taken so much that it would not help, the history is not given up for it. */
    if (disk->reserve && disk->files + disk->free > disk->reserve + SMALLEST_CAP)
        disk->cap = MIN(disk->cap, disk->files + disk->free - disk->reserve);
}

static void fit_to_cap(struct disk *disk, struct writer *writer)
{
    uint64_t allowance = USUAL_WAL;
    while (allowance > SMALLEST_WAL && allowance > disk->cap / 12)
        allowance /= 2;
    if (allowance != disk->wal_allowance) {
        AUTO_FREE char *pragma = mem_printf("PRAGMA journal_size_limit = %" PRIu64, allowance);
        sqlite3_exec(writer->db, pragma, NULL, NULL, NULL);
        sqlite3_wal_autocheckpoint(writer->db, (int)(allowance / 2 / PAGE));
    }
    disk->wal_allowance = allowance;
    writer->step_rows = (int)MAX(MIN(allowance / 256, WRITER_STEP_ROWS), FEWEST_ROWS);
    writer->segment_bytes = MAX(disk->cap / 32, SMALLEST_SEGMENT);
    writer->segment_ns =
        MIN(MAX(disk->limits.max_age_ns / 8, SECOND), HOUR) * (disk->limits.max_age_ns != 0);
}

bool disk_checkpoint(struct writer *writer)
{
    sqlite3_busy_timeout(writer->db, 0);
    int result =
        sqlite3_wal_checkpoint_v2(writer->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(writer->db, STORE_BUSY_TIMEOUT_MS);
    return result != SQLITE_BUSY;
}

bool disk_rewind_wal(struct writer *writer)
{
    return sqlite3_wal_checkpoint_v2(writer->db, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL) ==
           SQLITE_OK;
}

void disk_measure(struct disk *disk, struct writer *writer)
{
    const char *path = sqlite3_db_filename(writer->db, "main");
    uint64_t earlier_cap = disk->cap;
    measure_filesystem(disk, path);
    fit_to_cap(disk, writer);
    /* By the new allowance: when the cap falls, the WAL may be all that has to shrink. */
    bool is_long = db_wal_bytes(path) > disk->wal_allowance;
    disk->is_pinned = is_long && !disk_checkpoint(writer);
    if (is_long)
        measure_filesystem(disk, path);

    struct error earlier = writer->error;
    writer->error.code = 0;
    uint64_t size = writer_get(writer, "PRAGMA page_size", DB_NO_VALUES);
    uint64_t pages = writer_get(writer, "PRAGMA page_count", DB_NO_VALUES);
    uint64_t unused = writer_get(writer, "PRAGMA freelist_count", DB_NO_VALUES);
    /* After a failure the last figures stay: zeros would let anything in. */
    if (!writer->error.code) {
        disk->pages = size * pages;
        disk->used = size * (pages - unused);
    }
    writer->error = earlier;
    /* A reader can keep a checkpoint from shrinking the file, and no commit may ever follow. */
    uint64_t wal = db_wal_bytes(path);
    bool can_shrink = wal && disk->files > disk->pages + wal;
    disk->shrink_due = can_shrink ? disk->shrink_due ?: clock_monotonic() + SECOND : 0;
    disk->ceiling = MIN(disk->ceiling ?: UINT64_MAX, disk->used + disk->wal_allowance);
    if (disk->cap < earlier_cap)
        disk->ceiling = MAX(disk->ceiling, MIN(earlier_cap, disk->used + disk->wal_allowance));
}

static bool is_wal_full(const struct disk *disk)
{
    /* The next commit must fit too. */
    bool has_room = disk->files + disk->wal_allowance <= disk->cap;
    return disk->is_pinned && (!has_room || disk->files > disk->pages + LARGEST_WAL);
}

void disk_await_readers(struct disk *disk, struct writer *writer)
{
    enum { RETRY_US = 10000 };
    if (is_wal_full(disk) && !disk->end_old.is_raised) {
        const char *path = sqlite3_db_filename(writer->db, "main");
        wal_demand_raise(&disk->hold_back, path, WAL_HOLD_BACK);
        wal_demand_raise(&disk->end_old, path, WAL_END_OLD);
        int64_t end = clock_monotonic() + WAL_LONGEST_WAIT;
        while (!disk_checkpoint(writer) && clock_monotonic() < end)
            usleep(RETRY_US);
        disk_measure(disk, writer);
    }
    wal_demand_withdraw(is_wal_full(disk) ? &disk->hold_back : &disk->end_old);
}

int disk_check_wal(const struct disk *disk, struct error *error)
{
    if (!is_wal_full(disk))
        return 0;
    return fail(error, EBUSY,
                "a reader holds a transaction open, so the WAL cannot be reused and the files have "
                "grown to %s" CURE "end that reader, which 'fuser' on the database finds",
                units_bytes(disk->files).text);
}

int disk_check_reserve(const struct disk *disk, struct error *error)
{
    if (disk->free >= disk->reserve)
        return 0;
    return fail(error, ENOSPC,
                "the disk is full: %s is left, and min_free keeps %s" CURE
                "free some space, or lower min_free",
                units_bytes(disk->free).text, units_bytes(disk->reserve).text);
}
