/* What the parts of the store share. All of it belongs to the writer thread. */
#pragma once

#include "base/map.h"
#include "db/db.h"
#include "inspect/inspector.h"
#include "store/batch.h"

enum { WRITER_STEP_ROWS = 8000 };

struct writer {
    sqlite3 *db;
    int db_fd;             /* of the same file, to reserve room for each commit; 0 for none */
    struct map statements; /* address of the SQL, or of a table's name -> sqlite3_stmt */
    struct error error;    /* the first failure of this transaction; later writes are skipped */
    int64_t next_id;       /* for the next segment */
    int64_t last_module_id, last_set_id, last_process_id;
    uint64_t bytes; /* roughly, of all the rows that were added */
    /* If set, a segment is replaced after so much, since only a whole one can expire. */
    uint64_t segment_bytes;
    int64_t segment_ns;
    int step_rows; /* to remove in one transaction, if not WRITER_STEP_ROWS */
    char boot_id[40];
    atomic_uint_fast64_t losses[LOSS_KINDS]; /* of all recordings; any thread may read these */
    struct mailbox *mailbox;
    /* The inspectors' answers. They overtake the batches that wait, since a segment that lacks some
     * cannot end, and samples are shed once too many such are open. */
    struct mailbox *answers;
    struct inspector *names;
};

void writer_begin(struct writer *writer);
/* `sql` must be a constant. Returns the number of rows changed. */
int writer_run(struct writer *writer, const char *sql, struct db_values values);
/* Likewise, for a statement whose values become a row. */
void writer_add(struct writer *writer, const char *sql, struct db_values values);
void writer_add_loss(struct writer *writer, int64_t recording_id, struct loss_row row);
void writer_count_bytes(struct writer *writer, struct db_values row);
/* The first column of the first row, or 0. */
int64_t writer_get(struct writer *writer, const char *sql, struct db_values values);
/* Commits, or rolls back if anything failed; `error` then says what. */
int writer_commit(struct writer *writer);
void writer_release(struct writer *writer);
/* Unless the recording has that one already. */
void writer_add_notice(struct writer *writer, int64_t recording_id, const char *text);
