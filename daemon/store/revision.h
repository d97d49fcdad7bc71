/* What the writer leaves for readers that follow the database, as pmcd-push does. */
#pragma once

#include "store/writer.h"

/* Rows of that span were added, or read differently now. */
void revision_note(struct writer *writer, int64_t recording_id, int64_t since_ns, int64_t until_ns);
/* For a commit at `now_ns` that touches nothing before `oldest_ns`. It must come before the
 * recording's updated_ns is set. */
void revision_note_commit(struct writer *writer, int64_t recording_id, int64_t oldest_ns,
                          int64_t now_ns);
void revision_note_departure(struct writer *writer, int64_t recording_id);
