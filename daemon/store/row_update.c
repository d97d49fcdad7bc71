#include "store/row_update.h"

#include "store/sink.h"

void row_updates_add(row_update_list *list, struct row_update update)
{
    size_t kept = 0;
    vec_each(earlier, list) {
        if (update.kind != UPDATE_NOTICE && earlier->kind == update.kind &&
            earlier->recording_id == update.recording_id)
            free(earlier->text);
        else
            list->at[kept++] = *earlier;
    }
    list->len = kept;
    vec_add(list, update);
}

void row_updates_write(const row_update_list *list, struct writer *writer)
{
    static const char *const updates[] = {
        [UPDATE_TRACKING] = "UPDATE recording SET tracking = ?2 WHERE id = ?1",
        [UPDATE_EXIT_CODE] = "UPDATE recording SET exit_code = ?2 WHERE id = ?1",
        [UPDATE_PAUSE] = "UPDATE recording SET end_reason = ?2 WHERE id = ?1",
        [UPDATE_END] = ("UPDATE recording SET end_reason = ?2, state = 'stopped',"
                        " stopped_ns = updated_ns WHERE id = ?1 AND state != 'deleting'"),
    };
    vec_each(update, list) {
        if (update->kind == UPDATE_NOTICE)
            writer_add_notice(writer, update->recording_id, update->text);
        else
            writer_run(writer, updates[update->kind],
                       DB_VALUES(db_integer(update->recording_id), db_text(update->text)));
    }
}

void row_updates_clear(row_update_list *list)
{
    vec_each(update, list)
        free(update->text);
    vec_free(list);
}
