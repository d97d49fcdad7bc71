#include "fleet/clickhouse.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/version.h"
#include "fleet/curl.h"
#include "fleet/refusal.h"

enum {
    CONNECT_SECONDS = 10,
    INSERT_SECONDS = 120,
    SELECT_SECONDS = 900,
    LARGEST_REFUSAL = 16 << 10,
    LARGEST_ROW = 16 << 20,
    HTTP_OK = 200,
};

struct clickhouse {
    struct address address;
    CURL *curl;
    struct curl_slist *plain, *gzipped;
};

struct exchange {
    struct clickhouse *server;
    const struct clickhouse_select *select;
    struct buffer pending;
    int result; /* of taking rows */
};

#define SET(server, option, value) libcurl.curl_easy_setopt((server)->curl, CURLOPT_##option, value)

static long status_of(const struct clickhouse *server)
{
    long status = 0;
    libcurl.curl_easy_getinfo(server->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_data(char *bytes, size_t one, size_t size, void *argument)
{
    (void)one;
    struct exchange *exchange = argument;
    struct buffer *pending = &exchange->pending;
    bool has_rows = exchange->select && status_of(exchange->server) == HTTP_OK;
    if (has_rows || pending->len < LARGEST_REFUSAL)
        buffer_add(pending, bytes, size);
    if (!has_rows || !size)
        return size;
    struct cursor rest = cursor_over(pending->at, pending->len);
    for (struct cursor row = rest; rest.left && exchange->result >= 0; rest = row) {
        exchange->result = exchange->select->take_row(exchange->select->context, &row);
        if (row.failed)
            break;
    }
    memmove(pending->at, rest.at, rest.left);
    buffer_truncate(pending, rest.left);
    return exchange->result < 0 || pending->len > LARGEST_ROW ? 0 : size;
}

int clickhouse_open(const struct address_flags *flags, struct clickhouse **server,
                    struct error *error)
{
    CLEANUP(clickhouse_closep) struct clickhouse *made = NEW(struct clickhouse);
    const struct address *address = &made->address;
    TRY(address_read(&made->address, flags, error));
    TRY(libcurl_load(error));
    made->curl = libcurl.curl_easy_init();
    made->plain = libcurl.curl_slist_append(NULL, "Expect:");
    made->gzipped = libcurl.curl_slist_append(NULL, "Content-Encoding: gzip");
    if (!made->curl || !made->plain || !made->gzipped ||
        !libcurl.curl_slist_append(made->gzipped, "Expect:"))
        return fail(error, ENOMEM, "cannot set up libcurl");
    SET(made, USERAGENT, "pmcd/" PMCD_VERSION);
    SET(made, CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(made, TCP_KEEPALIVE, 1L);
    SET(made, NOSIGNAL, 1L);
    SET(made, WRITEFUNCTION, on_data);
    SET(made, USERNAME, address->user);
    SET(made, PASSWORD, address->password);
    struct curl_blob authorities = {address->authorities.at, address->authorities.len,
                                    CURL_BLOB_NOCOPY};
    if (authorities.len && SET(made, CAINFO_BLOB, &authorities) != CURLE_OK)
        return fail(error, ENOTSUP, "this libcurl cannot use --ca-file; install libcurl4");
    if (authorities.len)
        SET(made, CAPATH, NULL);
    *server = TAKE(made);
    return 0;
}

void clickhouse_close(struct clickhouse *server)
{
    if (server->curl)
        libcurl.curl_easy_cleanup(server->curl);
    if (server->plain)
        libcurl.curl_slist_free_all(server->plain);
    if (server->gzipped)
        libcurl.curl_slist_free_all(server->gzipped);
    address_release(&server->address);
    free(server);
}

const struct address *clickhouse_address(const struct clickhouse *server)
{
    return &server->address;
}

static void add_query(struct buffer *url, const char *sql)
{
    buffer_add_text(url, "&query=");
    for (const unsigned char *at = (const unsigned char *)sql; *at; at++)
        buffer_printf(url, isalnum(*at) || *at == '_' ? "%c" : "%%%02X", *at);
    buffer_add_text(url, "%20FORMAT%20RowBinary");
}

/* Without wait_end_of_query, a late failure would come within a reply that began as a success. */
static void begin_url(const struct clickhouse *server, struct buffer *url)
{
    buffer_printf(url, "%s?wait_end_of_query=1", server->address.url);
}

static void set_body(struct clickhouse *server, const void *bytes, size_t size)
{
    SET(server, POSTFIELDSIZE_LARGE, (curl_off_t)size);
    SET(server, POSTFIELDS, bytes);
}

static int perform(struct clickhouse *server, const char *url, struct curl_slist *headers,
                   const struct clickhouse_select *select, struct error *error)
{
    char reason[CURL_ERROR_SIZE] = "";
    struct exchange exchange = {server, select};
    SET(server, URL, url);
    SET(server, HTTPHEADER, headers);
    SET(server, TIMEOUT, (long)(select ? SELECT_SECONDS : INSERT_SECONDS));
    SET(server, WRITEDATA, &exchange);
    SET(server, ERRORBUFFER, reason);
    CURLcode code = libcurl.curl_easy_perform(server->curl);
    SET(server, ERRORBUFFER, NULL);
    AUTO_BUFFER rest = exchange.pending;
    TRY(exchange.result);
    long status = status_of(server);
    if (status && status != HTTP_OK)
        return refusal_explain(&server->address, status, buffer_text(&rest), error);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(error, EACCES, "cannot trust %s (%s); name its authority with --ca-file",
                    server->address.url, reason);
    if (code != CURLE_OK && code != CURLE_WRITE_ERROR)
        return fail(
            error, ECONNREFUSED,
            "no answer from %s (%s); check that ClickHouse runs there, and that this is its "
            "HTTP port",
            server->address.url, *reason ? reason : libcurl.curl_easy_strerror(code));
    if (rest.len)
        return fail(error, EPROTO,
                    "%s gave an answer that is not ClickHouse's, or its tables are not pmcd's; "
                    "check the URL",
                    server->address.url);
    return 0;
}

int clickhouse_execute(struct clickhouse *server, const char *sql, struct error *error)
{
    AUTO_BUFFER url = {0};
    begin_url(server, &url);
    set_body(server, sql, strlen(sql));
    return perform(server, url.at, server->plain, NULL, error);
}

int clickhouse_insert(struct clickhouse *server, const char *sql, const void *gzipped_rows,
                      size_t size, struct error *error)
{
    AUTO_BUFFER url = {0};
    begin_url(server, &url);
    buffer_printf(&url, "&database=%s&insert_distributed_sync=1", server->address.database);
    add_query(&url, sql);
    set_body(server, gzipped_rows, size);
    return perform(server, url.at, server->gzipped, NULL, error);
}

int clickhouse_select(struct clickhouse *server, const struct clickhouse_select *select,
                      struct error *error)
{
    AUTO_BUFFER url = {0};
    begin_url(server, &url);
    buffer_printf(&url, "&database=%s", server->address.database);
    if (!select->wanted) {
        AUTO_FREE char *body = mem_printf("%s FORMAT RowBinary", select->sql);
        set_body(server, body, strlen(body));
        return perform(server, url.at, server->plain, select, error);
    }
    buffer_add_text(&url, "&wanted_format=RowBinary&wanted_structure=hash%20UInt64");
    add_query(&url, select->sql);
    curl_mime *form = libcurl.curl_mime_init(server->curl);
    curl_mimepart *part = libcurl.curl_mime_addpart(form);
    bool is_made =
        !libcurl.curl_mime_name(part, "wanted") && !libcurl.curl_mime_filename(part, "wanted") &&
        !libcurl.curl_mime_data(part, buffer_text(select->wanted), select->wanted->len) &&
        !SET(server, MIMEPOST, form);
    int result = is_made ? perform(server, url.at, server->plain, select, error)
                         : fail(error, ENOMEM, "too many stacks; narrow it with --since");
    SET(server, MIMEPOST, NULL);
    libcurl.curl_mime_free(form);
    return result;
}

void clickhouse_quote(struct buffer *sql, const char *text)
{
    buffer_add_text(sql, "'");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buffer_printf(sql, *at < ' ' || *at == '\'' || *at == '\\' ? "\\x%02X" : "%c", *at);
    buffer_add_text(sql, "'");
}
