#include "store/upgrade.h"

#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "format/migration.h"
#include "format/schema.h"

static void show_progress(void *context, int step, int steps, const char *doing)
{
    const int64_t *began = context;
    log_line("migrating, step %d of %d after %s: %s", step, steps,
             units_duration(clock_monotonic() - *began).text, doing);
    /* As long as it advances, systemd is to wait for it. */
    sd_notifyf(0, "STATUS=Migrating the database: %s\nEXTEND_TIMEOUT_USEC=%lld", doing,
               (long long)(MINUTE / 1000));
}

int upgrade_if_old(sqlite3 *db, const char *path, struct error *error)
{
    int64_t version, began = clock_monotonic();
    TRY(db_get_integer(db, "PRAGMA user_version", DB_NO_VALUES, &version, error));
    if (version >= SCHEMA_VERSION)
        return 0;
    log_line("migrating %s (%s) from format %d to %d, after which older versions cannot read it",
             path, units_bytes(db_file_bytes(path)).text, (int)version, SCHEMA_VERSION);
    int result = format_migrate(db, (int)version, show_progress, &began, error);
    if (result == -DB_DAMAGED)
        return result;
    if (result < 0)
        return fail(error, -result,
                    "cannot migrate %s (%s), so it stays whole in format %d" CURE "%s", path,
                    ERROR_TEXT(error), (int)version,
                    result == -EBUSY ? "end the program that is writing to it, and start pmcd again"
                                     : "see that its disk has 1 MiB free, and start pmcd again");
    /* The file's own header then tells its format too. If this fails, a later one will do it. */
    sqlite3_wal_checkpoint(db, NULL);
    log_line("migrated in %s", units_duration(clock_monotonic() - began).text);
    return 0;
}
