/* Changes to a recording's own row that come from outside its batches. They wait for a commit. */
#pragma once

#include "store/writer.h"

enum row_update_kind {
    UPDATE_NOTICE,
    UPDATE_TRACKING,
    UPDATE_EXIT_CODE,
    UPDATE_PAUSE, /* the text says why a persistent recording is not running */
    UPDATE_END,   /* likewise, for good */
};

struct row_update {
    int64_t recording_id;
    enum row_update_kind kind;
    char *text;
};

typedef VEC(struct row_update) row_update_list;

/*
 * Takes over the text. All but a notice replace the recording's earlier one of that kind, and a
 * recording has few notices, which bounds the list.
 */
void row_updates_add(row_update_list *list, struct row_update update);
/* Within the caller's transaction. Once that is committed, clear them. */
void row_updates_write(const row_update_list *list, struct writer *writer);
void row_updates_clear(row_update_list *list);
