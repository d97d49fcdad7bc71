#include "store/purge.h"

#define FIRST_CHANNEL "(SELECT min(id) FROM channel WHERE recording_id = ?1)"
#define FIRST_SEGMENT(column) \
    "(SELECT " column " FROM segment WHERE recording_id = ?1 ORDER BY first_id LIMIT 1)"
#define SOME_OF_SEGMENT(table)                                                                     \
    "DELETE FROM " table " WHERE id IN (SELECT id FROM " table " WHERE id BETWEEN " FIRST_SEGMENT( \
        "first_id") " AND " FIRST_SEGMENT("last_id") " LIMIT 20000)"
#define SOME_OF_CHANNEL(table)                                          \
    "DELETE FROM " table " WHERE channel_id = " FIRST_CHANNEL           \
    " AND time_ns <= (SELECT max(time_ns) FROM"                         \
    " (SELECT time_ns FROM " table " WHERE channel_id = " FIRST_CHANNEL \
    " ORDER BY time_ns LIMIT 20000))"
#define SOME_PROCESSES "(SELECT id FROM process WHERE recording_id = ?1 ORDER BY id LIMIT 1000)"

/* In an order in which no row is left pointing at one that is gone. */
static const char *const steps[] = {
    SOME_OF_CHANNEL("sample"),
    SOME_OF_CHANNEL("increment"),
    "DELETE FROM channel WHERE id = " FIRST_CHANNEL,
    "DELETE FROM stack WHERE id IN (SELECT id FROM stack WHERE id BETWEEN " FIRST_SEGMENT(
        "first_id") " AND " FIRST_SEGMENT("last_id") " ORDER BY id DESC LIMIT 20000)",
    SOME_OF_SEGMENT("frame"),
    SOME_OF_SEGMENT("symbol"),
    "DELETE FROM segment WHERE first_id = " FIRST_SEGMENT("first_id"),
    "DELETE FROM mapping WHERE process_id IN " SOME_PROCESSES,
    "DELETE FROM task WHERE process_id IN " SOME_PROCESSES,
    "DELETE FROM thread WHERE process_id IN " SOME_PROCESSES,
    "DELETE FROM process WHERE id IN " SOME_PROCESSES,
    "DELETE FROM module WHERE recording_id = ?1",
    "DELETE FROM loss WHERE recording_id = ?1",
};

bool purge_step(struct writer *writer, int64_t recording_id)
{
    struct db_values id = DB_VALUES(db_integer(recording_id));
    writer_run(writer,
               "UPDATE recording SET state = 'deleting' WHERE id = ? AND state != 'deleting'", id);
    for (size_t i = 0; i < LENGTH(steps); i++)
        if (writer_run(writer, steps[i], id))
            return false;
    int64_t free_pages = writer_get(writer, "PRAGMA freelist_count", DB_NO_VALUES);
    writer_run(writer, "PRAGMA incremental_vacuum(1000)", DB_NO_VALUES);
    if (writer_get(writer, "PRAGMA freelist_count", DB_NO_VALUES) < free_pages)
        return false;
    writer_run(writer, "DELETE FROM recording WHERE id = ?", id);
    return true;
}
