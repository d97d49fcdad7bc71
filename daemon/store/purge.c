#include "store/purge.h"

#include "store/history.h"
#include "store/trim.h"

bool purge_step(struct writer *writer, int64_t recording_id)
{
    static const char *const rest[] = {
        "DELETE FROM channel WHERE recording_id = ?",
        "DELETE FROM module WHERE recording_id = ?",
        "DELETE FROM loss WHERE recording_id = ?",
        "DELETE FROM gap WHERE recording_id = ?",
        "DELETE FROM burst WHERE recording_id = ?",
        "DELETE FROM past_loss WHERE recording_id = ?",
        "DELETE FROM past_build WHERE recording_id = ?",
        "DELETE FROM revision WHERE recording_id = ?",
        "DELETE FROM mapping_set WHERE recording_id = ?",
    };
    struct db_values id = DB_VALUES(db_integer(recording_id));
    /* Maintenance works on the same recording as a client that waits, and may have finished it. */
    if (!writer_get(writer, "SELECT 1 FROM recording WHERE id = ?", id))
        return true;
    writer_run(writer,
               "UPDATE recording SET state = 'deleting' WHERE id = ? AND state != 'deleting'", id);
    const struct trim all = {recording_id, INT64_MAX, INT64_MAX,
                             writer->step_rows ?: WRITER_STEP_ROWS};
    history_remove_all(writer, recording_id);
    if (history_tidy(writer, all.rows) || trim_advance(writer, &all).until_ns)
        return false;
    /* This makes rows longer, so on a full disk it needs the pages that the samples had. */
    trim_close_lives(writer, recording_id, 1);
    if (trim_tidy(writer, &all))
        return false;
    /* Like modules, sets that a process kept can have outlived the last segment. */
    if (writer_run(writer,
                   "DELETE FROM set_mapping WHERE (set_id, start_addr, since_version) IN"
                   " (SELECT set_id, start_addr, since_version FROM set_mapping WHERE set_id IN"
                   " (SELECT id FROM mapping_set WHERE recording_id = ?) LIMIT ?)",
                   DB_VALUES(db_integer(recording_id), db_integer(all.rows))))
        return false;
    for (size_t i = 0; i < LENGTH(rest); i++)
        writer_run(writer, rest[i], id);
    if (purge_free_pages(writer))
        return false;
    writer_run(writer, "DELETE FROM recording WHERE id = ?", id);
    return true;
}

bool purge_free_pages(struct writer *writer)
{
    enum { ROWS_PER_PAGE = 16 };
    int64_t before = writer_get(writer, "PRAGMA freelist_count", DB_NO_VALUES);
    if (!before || writer->error.code)
        return false;
    AUTO_FREE char *pragma = mem_printf("PRAGMA incremental_vacuum(%d)",
                                        (writer->step_rows ?: WRITER_STEP_ROWS) / ROWS_PER_PAGE);
    db_script(writer->db, pragma, &writer->error);
    return writer_get(writer, "PRAGMA freelist_count", DB_NO_VALUES) < before;
}
