#include "push/sent.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "fleet/where.h"

enum { REMEMBERED = 1 << 19, WAYS = 4, CHECKED = 32 };

bool sent_is_new(struct sent *sent, enum table table, uint64_t hash, uint16_t day)
{
    if (day != sent->day)
        sent_forget(sent);
    sent->day = day;
    sent->hashes[table] = sent->hashes[table] ?: mem_zeroed(REMEMBERED, sizeof(uint64_t));
    uint64_t *set = &sent->hashes[table][hash % (REMEMBERED / WAYS) * WAYS];
    size_t way = 0;
    while (way < WAYS - 1 && set[way] != hash)
        way++;
    bool is_news = set[way] != hash || !hash;
    memmove(set + 1, set, way * sizeof(*set));
    set[0] = hash;
    return is_news;
}

/* Returns whether the server has them. */
static int check_table(const struct sent *sent, enum table table, struct clickhouse *server,
                       struct error *error)
{
    AUTO_BUFFER sql = {0};
    buffer_printf(&sql, "SELECT uniqExact(hash) FROM %s WHERE hash IN (", tables_name(table));
    uint64_t asked = 0, found;
    size_t first = arc4random_uniform(REMEMBERED);
    for (size_t i = 0; sent->hashes[table] && i < REMEMBERED && asked < CHECKED; i++) {
        uint64_t hash = sent->hashes[table][(first + i) % REMEMBERED];
        if (hash)
            buffer_printf(&sql, "%s%" PRIu64, asked++ ? ", " : "", hash);
    }
    if (!asked)
        return true;
    buffer_add_text(&sql, ")");
    where_day(&sql, "=", sent->day * DAY);
    TRY(clickhouse_count(server, sql.at, &found, error));
    return found == asked;
}

int sent_check(struct sent *sent, struct clickhouse *server, struct error *error)
{
    int has_all = !sent->cannot_check;
    for (enum table table = FRAMES; table <= STACKS && has_all > 0; table++)
        has_all = check_table(sent, table, server, error);
    if (has_all == -EACCES) {
        log_line("this user may not SELECT from stacks and frames, so each round sends all that "
                 "its samples need; grant that, and restart pmcd-push, to send less");
        sent->cannot_check = true;
    } else {
        TRY(has_all);
    }
    if (has_all <= 0)
        sent_forget(sent);
    return 0;
}

void sent_forget(struct sent *sent)
{
    for (enum table table = FRAMES; table <= STACKS; table++)
        free(TAKE(sent->hashes[table]));
}
