#include "store/revision.h"

#include "format/schema.h"

enum { DEPARTURES_KEPT = 1000 };

void revision_note(struct writer *writer, int64_t recording_id, int64_t since_ns, int64_t until_ns)
{
    struct db_values values =
        DB_VALUES(db_integer(recording_id), db_integer(since_ns), db_integer(until_ns));
    writer_run(writer,
               "DELETE FROM revision WHERE recording_id = ?1 AND until_ns BETWEEN ?2 AND ?3"
               " AND since_ns >= ?2",
               values);
    writer_run(writer, "INSERT INTO revision VALUES (NULL, ?, ?, ?)", values);
}

void revision_note_commit(struct writer *writer, int64_t recording_id, int64_t oldest_ns,
                          int64_t now_ns)
{
    int64_t settled_ns = writer_get(writer, "SELECT updated_ns FROM recording WHERE id = ?",
                                    DB_VALUES(db_integer(recording_id))) -
                         SCHEMA_SETTLING_NS;
    /* After the clock was set back, what had settled is open again. */
    oldest_ns = MIN(oldest_ns, now_ns - SCHEMA_SETTLING_NS);
    if (oldest_ns < settled_ns)
        revision_note(writer, recording_id, oldest_ns, settled_ns);
}

void revision_note_departure(struct writer *writer, int64_t recording_id)
{
    writer_run(writer,
               "INSERT INTO departed SELECT NULL, key, id, name, kind, labels,"
               " (SELECT json_group_object(event, unit) FROM channel WHERE recording_id = ?1),"
               " started_ns, stopped_ns, expired FROM recording WHERE id = ?1 AND NOT is_confined",
               DB_VALUES(db_integer(recording_id)));
    writer_run(writer, "DELETE FROM departed WHERE id <= (SELECT max(id) FROM departed) - ?",
               DB_VALUES(db_integer(DEPARTURES_KEPT)));
}
