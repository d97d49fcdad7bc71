#include "fleet/clickhouse.h"

#include <ctype.h>

#include "base/mem.h"
#include "fleet/pins.h"

struct clickhouse {
    struct address address;
    struct http *http;
    struct pins pins;
    bool has_pins;
};

int clickhouse_open(const struct address_flags *flags, struct clickhouse **server,
                    struct error *error)
{
    CLEANUP(clickhouse_closep) struct clickhouse *made = NEW(struct clickhouse);
    TRY(address_read(&made->address, flags, error));
    TRY(http_open(&made->address, &made->http, error));
    *server = TAKE(made);
    return 0;
}

void clickhouse_close(struct clickhouse *server)
{
    http_close(server->http);
    pins_release(&server->pins);
    address_release(&server->address);
    free(server);
}

const struct address *clickhouse_address(const struct clickhouse *server)
{
    return &server->address;
}

void clickhouse_reset(struct clickhouse *server)
{
    server->has_pins = false;
}

const char *clickhouse_unsafe_settings(const struct clickhouse *server)
{
    return server->pins.unsafe[PIN_READING].at;
}

static void add_query(struct buffer *url, const char *sql)
{
    buffer_add_text(url, "&query=");
    for (const unsigned char *at = (const unsigned char *)sql; *at; at++)
        buffer_printf(url, isalnum(*at) || *at == '_' ? "%c" : "%%%02X", *at);
    buffer_add_text(url, "%20FORMAT%20RowBinary");
}

static int begin_url(struct clickhouse *server, enum pin_use use, struct buffer *url,
                     struct error *error)
{
    /* Within that size, a failure still gets its own status. wait_end_of_query would extend that to
     * any result, but through a file, and on a full disk current servers then answer with no rows.
     */
    buffer_printf(url, "%s?buffer_size=1048576", server->address.url);
    if (!server->has_pins) {
        pins_release(&server->pins);
        TRY(pins_negotiate(&server->pins, server->http, &server->address, url->at, error));
        server->has_pins = true;
    }
    buffer_add_text(url, buffer_text(&server->pins.parameters));
    if (use == PIN_READING)
        return 0;
    buffer_add_text(url, "&wait_end_of_query=1&insert_distributed_sync=1");
    const char *unsafe = server->pins.unsafe[PIN_WRITING].at;
    return unsafe
               ? fail(error, EACCES,
                      "%s does not let this user change %s, with which rows can vanish "
                      "unnoticed" CURE "change the user's profile, or let a proxy pass settings on",
                      server->address.url, unsafe)
               : 0;
}

static int post(struct clickhouse *server, struct http_request request, struct error *error)
{
    request.timeout_ns = server->address.timeout_ns;
    return http_post(server->http, &request, error);
}

int clickhouse_execute(struct clickhouse *server, const char *sql, struct error *error)
{
    AUTO_BUFFER url = {0};
    TRY(begin_url(server, PIN_WRITING, &url, error));
    return post(server, (struct http_request){url.at, sql, strlen(sql)}, error);
}

int clickhouse_insert(struct clickhouse *server, const char *sql, const void *gzipped_rows,
                      size_t size, struct error *error)
{
    AUTO_BUFFER url = {0};
    TRY(begin_url(server, PIN_WRITING, &url, error));
    buffer_printf(&url, "&database=%s", server->address.database);
    add_query(&url, sql);
    return post(server, (struct http_request){url.at, gzipped_rows, size, .is_gzipped = true},
                error);
}

int clickhouse_select(struct clickhouse *server, const struct clickhouse_select *select,
                      struct error *error)
{
    AUTO_BUFFER url = {0}, sql = {0};
    TRY(begin_url(server, PIN_READING, &url, error));
    buffer_printf(&url, "&database=%s", server->address.database);
    struct http_request request = {.take_row = select->take_row, .context = select->context};
    if (select->wanted_count) {
        buffer_add_text(&url, "&wanted_format=RowBinary&wanted_structure=hash%20UInt64");
        add_query(&url, select->sql);
        request.file_name = "wanted";
        request.body = select->wanted;
        request.size = select->wanted_count * sizeof(*select->wanted);
    } else {
        buffer_printf(&sql, "%s FORMAT RowBinary", select->sql);
        request.body = sql.at;
        request.size = sql.len;
    }
    request.url = url.at;
    return post(server, request, error);
}

static int take_count(void *count, struct cursor *row)
{
    cursor_copy(row, count, sizeof(uint64_t));
    return 0;
}

int clickhouse_count(struct clickhouse *server, const char *sql, uint64_t *count,
                     struct error *error)
{
    *count = 0;
    return clickhouse_select(server, &(struct clickhouse_select){sql, take_count, count}, error);
}

void clickhouse_quote(struct buffer *sql, const char *text)
{
    buffer_add_text(sql, "'");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buffer_printf(sql, *at < ' ' || *at == '\'' || *at == '\\' ? "\\x%02X" : "%c", *at);
    buffer_add_text(sql, "'");
}
