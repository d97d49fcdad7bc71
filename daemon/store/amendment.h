/* Changes to a recording's own row that come from outside its batches. They wait for a commit. */
#pragma once

#include "store/writer.h"

enum amendment_kind {
    AMEND_NOTICE,
    AMEND_TRACKING,
    AMEND_PAUSE, /* the text says why a persistent recording is not running */
    AMEND_END,   /* likewise, for good */
};

struct amendment {
    int64_t recording_id;
    enum amendment_kind kind;
    char *text;
};

typedef VEC(struct amendment) amendment_list;

/*
 * Takes over the text. All but a notice replace the recording's earlier one of that kind, and a
 * recording has few notices, which bounds the list.
 */
void amendments_add(amendment_list *list, struct amendment amendment);
/* Within the caller's transaction. Once that is committed, clear them. */
void amendments_write(const amendment_list *list, struct writer *writer);
void amendments_clear(amendment_list *list);
