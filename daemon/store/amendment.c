#include "store/amendment.h"

#include "store/sink.h"

void amendments_add(amendment_list *list, struct amendment amendment)
{
    size_t kept = 0;
    vec_each(earlier, list) {
        if (amendment.kind != AMEND_NOTICE && earlier->kind == amendment.kind &&
            earlier->recording_id == amendment.recording_id)
            free(earlier->text);
        else
            list->at[kept++] = *earlier;
    }
    list->len = kept;
    vec_add(list, amendment);
}

void amendments_write(const amendment_list *list, struct writer *writer)
{
    static const char *const updates[] = {
        [AMEND_TRACKING] = "UPDATE recording SET tracking = ?2 WHERE id = ?1",
        [AMEND_PAUSE] = "UPDATE recording SET end_reason = ?2 WHERE id = ?1",
        [AMEND_END] = "UPDATE recording SET end_reason = ?2, state = 'stopped',"
                      " stopped_ns = updated_ns WHERE id = ?1 AND state != 'deleting'",
    };
    vec_each(amendment, list) {
        if (amendment->kind == AMEND_NOTICE)
            sink_write_notice(writer, amendment->recording_id, amendment->text);
        else
            writer_run(writer, updates[amendment->kind],
                       DB_VALUES(db_integer(amendment->recording_id), db_text(amendment->text)));
    }
}

void amendments_clear(amendment_list *list)
{
    vec_each(amendment, list)
        free(amendment->text);
    vec_free(list);
}
