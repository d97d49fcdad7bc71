#include "push/progress.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "push/pause.h"

struct fetching {
    struct map *all;
    int64_t latest;
};

static int take_progress(void *context, struct cursor *row)
{
    struct fetching *fetching = context;
    uint64_t key = cursor_u64(row);
    int64_t version = (int64_t)cursor_u64(row), current_ns = (int64_t)cursor_u64(row);
    int64_t id = (int64_t)cursor_u64(row);
    bool is_complete = cursor_u8(row);
    struct cursor place = rowbinary_array(row, sizeof(int64_t));
    /* After a cluster has grown there is a row on two shards. The later comes first. */
    if (row->failed || map_get(fetching->all, key, 0))
        return 0;
    struct progress *progress = NEW(struct progress);
    memcpy(&progress->place, place.at, MIN(place.left, sizeof(progress->place)));
    progress->current_ns = current_ns;
    progress->id = id;
    progress->is_stored = true;
    progress->is_complete = is_complete;
    map_put_pointer(fetching->all, key, 0, progress);
    fetching->latest = MAX(fetching->latest, MIN(version, INT64_MAX / 2));
    return 0;
}

int progress_fetch(struct shipper *shipper, struct map *all, struct error *error)
{
    AUTO_BUFFER sql = {0};
    buffer_add_text(&sql, "SELECT recording, version, current_ns, id, complete, cursor FROM "
                          "recordings FINAL WHERE host = ");
    clickhouse_quote(&sql, shipper->host);
    buffer_add_text(&sql, " ORDER BY version DESC");
    struct fetching fetching = {all};
    TRY(clickhouse_select(shipper->server,
                          &(struct clickhouse_select){sql.at, take_progress, &fetching}, error));
    shipper->version = MAX(shipper->version, fetching.latest);
    return 0;
}

int progress_confirm(struct shipper *shipper, uint64_t key, int64_t version, struct error *error)
{
    AUTO_BUFFER sql = {0};
    buffer_printf(&sql,
                  "SELECT count() FROM recordings WHERE recording = %" PRIu64
                  " AND version >= %" PRId64 " AND host = ",
                  key, version);
    clickhouse_quote(&sql, shipper->host);
    /* The question may go to a replica that is still fetching the row. */
    for (int64_t pause_ns = 100 * MILLISECOND;; pause_ns *= 2) {
        uint64_t count;
        TRY(clickhouse_count(shipper->server, sql.at, &count, error));
        if (count)
            return 0;
        if (pause_ns > 2 * SECOND)
            return fail(
                error, EPROTO,
                "%s accepted rows, but does not have them" CURE
                "check that all requests reach the same tables, and that their replicas keep up",
                clickhouse_address(shipper->server)->url);
        pause_for(pause_ns);
    }
}

int progress_close(struct shipper *shipper, uint64_t key, const struct progress *progress,
                   struct error *error)
{
    const char *database = clickhouse_address(shipper->server)->database;
    AUTO_BUFFER sql = {0};
    buffer_printf(&sql,
                  "INSERT INTO `%s`.recordings (host, recording, version, id, name, kind, "
                  "state, labels, events, units, "
                  "started_ns, stopped_ns, current_ns, complete, cursor) SELECT host, "
                  "recording, version + 1, id, name, kind, 'gone', "
                  "labels, events, units, started_ns, greatest(started_ns, current_ns), "
                  "current_ns, 1, cursor FROM `%s`.recordings FINAL "
                  "WHERE recording = %" PRIu64 " AND host = ",
                  database, database, key);
    clickhouse_quote(&sql, shipper->host);
    TRY(clickhouse_execute(shipper->server, sql.at, error));
    log_line("a recording was deleted, or lost with its database; it had been shipped up to %s",
             units_time(progress->current_ns).text);
    return 0;
}

void progress_free(struct map *all)
{
    map_each(slot, all)
        free(slot->pointer);
    map_free(all);
}

struct list {
    struct buffer items;
    size_t count;
};

static void list_add(struct list *list, const char *text)
{
    AUTO_FREE char *clean = text_clean(text);
    rowbinary_add_text(&list->items, clean);
    list->count++;
}

/* Each row is which list a text belongs to, and the text. */
static const char facts[] =
    "WITH r AS (SELECT name, kind, state, labels, (SELECT json_group_object(event, unit) FROM "
    "channel"
    " WHERE recording_id = ?1) AS events FROM recording WHERE id = ?1 AND NOT ?2 UNION ALL"
    " SELECT name, kind, 'expired', labels, events FROM departed WHERE recording_id = ?1 AND ?2)"
    " SELECT 0, name FROM r UNION ALL SELECT 1, kind FROM r UNION ALL SELECT 2, state FROM r"
    " UNION ALL SELECT 3, j.key || '=' || j.value FROM r, json_each(labels) j"
    " UNION ALL SELECT 4, j.key FROM r, json_each(events) j"
    " UNION ALL SELECT 5, j.value FROM r, json_each(events) j";

int progress_add_row(struct shipper *shipper, sqlite3 *db, const struct local *local,
                     const struct progress *progress, char *const *labels, struct error *error)
{
    enum { NAME, KIND, STATE, LABELS, EVENTS, UNITS, LISTS };
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(db, facts, DB_VALUES(db_integer(local->id), db_integer(local->is_departed)),
                   &row, error));
    struct list lists[LISTS] = {0};
    for (; *labels; labels++)
        list_add(&lists[LABELS], *labels);
    int found;
    while ((found = db_step(row, error)) > 0)
        list_add(&lists[sqlite3_column_int(row, 0)], db_column_text(row, 1));

    struct buffer *out = &shipper->rows[RECORDINGS];
    rowbinary_add_text(out, shipper->host);
    const int64_t ids[] = {(int64_t)local->key, shipper->version, local->id};
    buffer_add(out, ids, sizeof(ids));
    for (int i = 0; i < LISTS; i++) {
        if (i >= LABELS)
            rowbinary_add_length(out, lists[i].count);
        buffer_add(out, buffer_text(&lists[i].items), lists[i].items.len);
        buffer_free(&lists[i].items);
    }
    const int64_t times[] = {MAX(local->started_ns, progress->place.first_ns), local->stopped_ns,
                             progress->current_ns};
    buffer_add(out, times, sizeof(times));
    buffer_add_value(out, uint8_t, local->stopped_ns && progress_is_complete(progress, local));
    rowbinary_add_length(out, sizeof(progress->place) / sizeof(int64_t));
    buffer_add(out, &progress->place, sizeof(progress->place));
    return found;
}
