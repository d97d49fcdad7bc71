#include "push/inserter.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/units.h"
#include "push/pause.h"

enum {
    TRIES = 4,
    SMALLEST_GUESS = 64 << 10, /* no size below this is blamed, unless the server blames it */
    SUCCESSES_TO_GROW = 32,
};
static const int64_t first_pause = 200 * MILLISECOND;

static void compress(struct libdeflate_compressor *compressor, struct cursor rows,
                     struct buffer *out)
{
    size_t most = libdeflate_gzip_compress_bound(compressor, rows.left);
    char *room = buffer_extend(out, most);
    buffer_truncate(out, libdeflate_gzip_compress(compressor, rows.at, rows.left, room, most));
}

void insert_compress(struct insert *insert, struct libdeflate_compressor *compressor)
{
    if (insert->rows.len)
        compress(compressor, cursor_over(insert->rows.at, insert->rows.len), &insert->gzipped);
}

void insert_release(struct insert *insert)
{
    buffer_free(&insert->rows);
    buffer_free(&insert->gzipped);
}

/* As many rows as fit, and at least one. */
static struct cursor first_piece(const struct inserter *inserter, enum table table,
                                 struct cursor rows, size_t most_bytes)
{
    if (!most_bytes || rows.left <= most_bytes)
        return rows;
    size_t size = 0;
    for (struct cursor rest = rows; rest.left; size = rows.left - rest.left) {
        tables_skip_row(table, inserter->has_old_tables, &rest);
        if (size && rows.left - rest.left > most_bytes)
            break;
    }
    return cursor_over(rows.at, size);
}

static int send_piece(struct inserter *inserter, enum table table, const struct insert *insert,
                      struct cursor piece, struct error *error)
{
    if (piece.left == insert->rows.len)
        return tables_insert(inserter->server, table, inserter->has_old_tables, &insert->gzipped,
                             error);
    inserter->compressor = inserter->compressor ?: libdeflate_alloc_compressor(1);
    if (!inserter->compressor)
        return fail(error, ENOMEM, "out of memory");
    AUTO_BUFFER gzipped = {0};
    compress(inserter->compressor, piece, &gzipped);
    return tables_insert(inserter->server, table, inserter->has_old_tables, &gzipped, error);
}

/* The others need a person, or have taken too long already. */
static bool is_worth_another_try(int result)
{
    return result != -EACCES && result != -ENOENT && result != -ENOSPC && result != -EMSGSIZE &&
           result != -ETIMEDOUT;
}

/* Not all proxies say that a body is too large: some hang up, or time out. An overloaded server, on
 * the other hand, would only suffer from more inserts. */
static bool may_be_too_large(int result, size_t size, int failures)
{
    bool is_vague = result == -ECONNRESET || result == -ETIME || result == -ENOMEM;
    return result == -EMSGSIZE ||
           (size > SMALLEST_GUESS && (result == -ETIMEDOUT || (is_vague && failures)));
}

int inserter_send(struct inserter *inserter, enum table table, const struct insert *insert,
                  struct error *error)
{
    struct size_limit *limit = &inserter->limits[table], before = *limit;
    struct cursor rest = cursor_over(insert->rows.at, insert->rows.len);
    for (int failures = 0; rest.left;) {
        struct cursor piece = first_piece(inserter, table, rest, limit->bytes);
        struct error failure;
        int result = send_piece(inserter, table, insert, piece, &failure);
        if (result == 0) {
            cursor_take(&rest, piece.left);
            failures = 0;
            if (piece.left > limit->bytes / 2 && ++limit->successes == SUCCESSES_TO_GROW)
                *limit = (struct size_limit){limit->bytes * 2};
            before = *limit;
            continue;
        }
        bool shrinks = may_be_too_large(result, piece.left, failures) &&
                       first_piece(inserter, table, piece, 1).left < piece.left;
        if (shrinks)
            *limit = (struct size_limit){piece.left / 2};
        if (shrinks && result == -EMSGSIZE) {
            log_line("%s; going on with smaller inserts", ERROR_TEXT(&failure));
            continue;
        }
        if (!is_worth_another_try(result) || (!shrinks && ++failures >= TRIES)) {
            if (result != -ETIMEDOUT) /* smaller ones did not help */
                *limit = before;
            *error = failure;
            return result;
        }
        int64_t pause_ns = pause_scatter(first_pause << (failures - 1));
        log_line("%s; trying again in %s%s", ERROR_TEXT(&failure), units_duration(pause_ns).text,
                 shrinks ? ", with smaller inserts" : "");
        pause_for(pause_ns);
    }
    return 0;
}

void inserter_release(struct inserter *inserter)
{
    libdeflate_free_compressor(inserter->compressor);
}
