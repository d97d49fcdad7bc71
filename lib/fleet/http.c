#include "fleet/http.h"

#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/units.h"
#include "base/version.h"
#include "fleet/curl.h"
#include "fleet/refusal.h"

enum { CONNECT_SECONDS = 10, LARGEST_REFUSAL = 16 << 10, LARGEST_ROW = 16 << 20, HTTP_OK = 200 };
static const int64_t notable_silence = 10 * SECOND, longest_request = 15 * MINUTE;

struct http {
    const struct address *address;
    CURL *curl;
    struct curl_slist *plain, *gzipped;
    bool expects_headers;
};

struct exchange {
    struct http *http;
    const struct http_request *request;
    struct buffer pending; /* the start of a row, or of an answer that has no rows */
    struct buffer ending;  /* the last bytes that came */
    int result;            /* of taking rows */
    bool has_headers;      /* of ClickHouse's own */
    curl_off_t moved;      /* bytes, both ways */
    int64_t moved_ns;
    bool has_told_silence;
    char reason[CURL_ERROR_SIZE];
};

DEFINE_CLEANUP(struct http *, http_close)

#define SET(http, option, value) libcurl.curl_easy_setopt((http)->curl, CURLOPT_##option, value)

static void exchange_release(struct exchange *exchange)
{
    buffer_free(&exchange->pending);
    buffer_free(&exchange->ending);
}

static long status_of(const struct http *http)
{
    long status = 0;
    libcurl.curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static void keep_last(struct buffer *buffer, size_t size)
{
    memmove(buffer->at, buffer->at + buffer->len - size, size);
    buffer_truncate(buffer, size);
}

static size_t on_header(char *bytes, size_t one, size_t size, void *argument)
{
    (void)one;
    static const char ours[] = "X-ClickHouse-";
    struct exchange *exchange = argument;
    exchange->has_headers |= size > strlen(ours) && strncasecmp(bytes, ours, strlen(ours)) == 0;
    return size;
}

static size_t on_data(char *bytes, size_t one, size_t size, void *argument)
{
    (void)one;
    struct exchange *exchange = argument;
    const struct http_request *request = exchange->request;
    struct buffer *pending = &exchange->pending;
    if (!size)
        return 0;
    buffer_add(&exchange->ending, bytes, size);
    keep_last(&exchange->ending, MIN(exchange->ending.len, LARGEST_REFUSAL));
    buffer_add(pending, bytes, size);
    if (!request->take_row || status_of(exchange->http) != HTTP_OK)
        return pending->len > LARGEST_REFUSAL ? 0 : size;
    struct cursor rest = cursor_over(pending->at, pending->len);
    for (struct cursor row = rest; rest.left && exchange->result >= 0; rest = row) {
        exchange->result = request->take_row(request->context, &row);
        if (row.failed)
            break;
    }
    keep_last(pending, rest.left);
    return exchange->result < 0 || pending->len > LARGEST_ROW ? 0 : size;
}

/* libcurl calls it about once a second, even while nothing happens. */
static int on_progress(void *argument, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)to_send;
    struct exchange *exchange = argument;
    const struct http_request *request = exchange->request;
    if (received + sent != exchange->moved) {
        exchange->moved = received + sent;
        exchange->moved_ns = clock_monotonic();
    }
    int64_t silence_ns = clock_monotonic() - exchange->moved_ns;
    if (silence_ns >= notable_silence && request->timeout_ns >= 2 * notable_silence &&
        !exchange->has_told_silence) {
        log_line("%s has been silent for %s; waiting for up to %s", exchange->http->address->url,
                 units_duration(notable_silence).text, units_duration(request->timeout_ns).text);
        exchange->has_told_silence = true;
    }
    return silence_ns >= request->timeout_ns;
}

int http_open(const struct address *address, struct http **http, struct error *error)
{
    TRY(libcurl_load(error));
    CLEANUP(http_closep) struct http *made = NEW(struct http);
    made->address = address;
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
    SET(made, HEADERFUNCTION, on_header);
    SET(made, XFERINFOFUNCTION, on_progress);
    SET(made, USERNAME, address->user);
    SET(made, PASSWORD, address->password);
    struct curl_blob authorities = {address->authorities.at, address->authorities.len,
                                    CURL_BLOB_NOCOPY};
    if (authorities.len && SET(made, CAINFO_BLOB, &authorities) != CURLE_OK)
        return fail(error, ENOTSUP, "this libcurl cannot use --ca-file" CURE "install libcurl4");
    if (authorities.len)
        SET(made, CAPATH, NULL);
    *http = TAKE(made);
    return 0;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    if (http->curl)
        libcurl.curl_easy_cleanup(http->curl);
    if (http->plain)
        libcurl.curl_slist_free_all(http->plain);
    if (http->gzipped)
        libcurl.curl_slist_free_all(http->gzipped);
    free(http);
}

static int judge(const struct exchange *exchange, CURLcode code, struct error *error)
{
    const struct http *http = exchange->http;
    const char *url = http->address->url, *location = NULL;
    long status = status_of(http);
    libcurl.curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &location);
    if (location)
        return refusal_explain_redirect(http->address, status, location, error);
    if (status >= HTTP_OK && status != HTTP_OK)
        return refusal_explain(http->address, status, buffer_text(&exchange->pending), error);
    const char *exception = refusal_find_exception(&exchange->ending);
    if (exception)
        return refusal_explain(http->address, status, exception, error);
    TRY(exchange->result);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(error, EACCES, "cannot trust %s (%s)" CURE "name its authority with --ca-file",
                    url, exchange->reason);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail(
            error, ETIMEDOUT,
            "no answer from %s: timed out after %s of silence" CURE
            "check that ClickHouse is neither stuck nor overloaded, and any proxy in front of it",
            url, units_duration(exchange->request->timeout_ns).text);
    const char *reason = *exchange->reason ? exchange->reason : libcurl.curl_easy_strerror(code);
    bool has_broken = code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
                      code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE;
    if (has_broken && (status || !exchange->request->is_first))
        return fail(error, ECONNRESET,
                    "%s answer from %s (%s)" CURE
                    "see the log of ClickHouse, and of any proxy in front of it",
                    status ? "only part of an" : "no", url, reason);
    if (code != CURLE_OK && code != CURLE_WRITE_ERROR)
        return fail(error, ECONNREFUSED,
                    "no answer from %s (%s)" CURE
                    "check that ClickHouse runs there, and that this is its HTTP port",
                    url, reason);
    if (exchange->pending.len || (http->expects_headers && !exchange->has_headers))
        return refusal_explain_other_server(http->address, error);
    return 0;
}

static int perform(struct http *http, const struct http_request *request, struct error *error)
{
    CLEANUP(exchange_release)
    struct exchange exchange = {http, request, .moved_ns = clock_monotonic()};
    SET(http, URL, request->url);
    SET(http, HTTPHEADER, request->is_gzipped ? http->gzipped : http->plain);
    SET(http, TIMEOUT, (long)(MAX(longest_request, request->timeout_ns) / SECOND + 60));
    SET(http, WRITEDATA, &exchange);
    SET(http, HEADERDATA, &exchange);
    SET(http, XFERINFODATA, &exchange);
    SET(http, NOPROGRESS, 0L);
    SET(http, ERRORBUFFER, exchange.reason);
    CURLcode code = libcurl.curl_easy_perform(http->curl);
    SET(http, ERRORBUFFER, NULL);
    SET(http, NOPROGRESS, 1L);
    if (request->is_first)
        http->expects_headers = exchange.has_headers;
    return judge(&exchange, code, error);
}

int http_post(struct http *http, const struct http_request *request, struct error *error)
{
    if (!request->file_name) {
        SET(http, POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
        SET(http, POSTFIELDS, request->body);
        return perform(http, request, error);
    }
    curl_mime *form = libcurl.curl_mime_init(http->curl);
    curl_mimepart *part = libcurl.curl_mime_addpart(form);
    bool is_made = !libcurl.curl_mime_name(part, request->file_name) &&
                   !libcurl.curl_mime_filename(part, request->file_name) &&
                   !libcurl.curl_mime_data(part, request->body, request->size) &&
                   !SET(http, MIMEPOST, form);
    int result = is_made ? perform(http, request, error) : fail(error, ENOMEM, "out of memory");
    SET(http, MIMEPOST, NULL);
    libcurl.curl_mime_free(form);
    return result;
}
