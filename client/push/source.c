#include "push/source.h"

#include <libgen.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

int64_t source_identify(struct shipper *shipper, const char *db_path)
{
    /* Containers often have no machine id, or all the same one. */
    AUTO_BUFFER facts = {0};
    file_read_line(AT_FDCWD, "/etc/machine-id", &facts);
    struct utsname names = {0};
    uname(&names);
    buffer_add_string(&facts, names.nodename);
    /* The file itself may not be there yet. */
    AUTO_FREE char *copy = mem_strdup(db_path);
    AUTO_FREE char *directory = realpath(dirname(copy), NULL);
    buffer_add_string(&facts, directory ?: copy);
    buffer_add_string(&facts, text_basename(db_path));
    return (int64_t)shipper_hash(shipper, facts.at, facts.len) ?: 1;
}

int source_had(int64_t source, sqlite3 *db, const struct progress *progress, struct error *error)
{
    if (progress->place.source)
        return progress->place.source == source;
    /* Release 1 named no source. The id must be one that this database has given out, to a
     * recording that is gone or that came over from a lost database. */
    int64_t had;
    TRY(db_get_integer(db,
                       "SELECT seq >= ?1 AND NOT EXISTS (SELECT 1 FROM recording WHERE id = ?1"
                       " AND state != 'deleting' AND expired_ns IS NULL"
                       " AND json_extract(labels, '$.temporary') IS NOT 'top')"
                       " FROM sqlite_sequence WHERE name = 'recording'",
                       DB_VALUES(db_integer(progress->id)), &had, error));
    return had != 0;
}
