/* From an HTTP request to a job, a built-in file or a refusal. */
#include "web/server.h"

#include <event2/buffer.h>
#include <strings.h>

#include "base/embed.h"
#include "base/text.h"
#include "web/assets.h"
#include "web/clients.h"
#include "web/jobs.h"

EMBED(page_sign_in, "client/web/page/sign-in.html");

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_URL_TOO_LONG = 414 };

static const char *header_of(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void send_text(struct evhttp_request *request, int status, const char *type,
                      const char *text)
{
    AUTO_FREE char *length = mem_printf("%zu", strlen(text));
    add_header(request, "Content-Type", type);
    add_header(request, "Content-Length", length); /* libevent leaves it out for some methods */
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    evhttp_send_reply(request, status, NULL, NULL);
}

void server_refuse(struct evhttp_request *request, int status, const char *text)
{
    AUTO_BUFFER body = {0};
    route_write_error(text, &body);
    if (status == HTTP_SERVUNAVAIL)
        add_header(request, "Retry-After", "1");
    /* Strangers keep no connection. Nor do odd methods, whose bodies would pass for requests. */
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN ||
        !(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_POST)))
        add_header(request, "Connection", "close");
    send_text(request, status, ROUTE_JSON, body.at);
}

static bool allows_origin(const struct server *server, struct evhttp_request *request)
{
    const char *origin = header_of(request, "Origin");
    add_header(request, "Vary", "Origin");
    vec_each(allowed, &server->settings->origins) {
        if (origin && strcasecmp(*allowed, origin) == 0) {
            add_header(request, "Access-Control-Allow-Origin", origin);
            return true;
        }
    }
    return false;
}

static void add_usual_headers(struct evhttp_request *request)
{
    add_header(request, "Cache-Control", "no-store");
    add_header(request, "X-Content-Type-Options", "nosniff");
    add_header(request, "Referrer-Policy", "no-referrer");
    add_header(request, "Content-Security-Policy",
               "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
               "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
}

/* Returns whether the request may go on. */
static bool admit(struct server *server, struct evhttp_request *request, const char *path)
{
    bool is_allowed = allows_origin(server, request);
    /* A browser asks before it will send a token to another site. */
    if (is_allowed && evhttp_request_get_command(request) == EVHTTP_REQ_OPTIONS) {
        add_header(request, "Access-Control-Allow-Methods", "GET, POST");
        add_header(request, "Access-Control-Allow-Headers", "Authorization, Content-Type");
        add_header(request, "Access-Control-Max-Age", "600");
        evhttp_send_reply(request, HTTP_NOCONTENT, NULL, NULL);
        return false;
    }
    /* It sends a password that it remembers along with any site's requests. */
    const char *site = header_of(request, "Sec-Fetch-Site");
    if (site && text_ends(site, "-site") && !is_allowed && strcmp(path, "/") != 0) {
        server_refuse(request, HTTP_FORBIDDEN,
                      "pages of other sites may not call this; allow theirs with --cors-origin");
        return false;
    }
    if (token_admits(&server->token, header_of(request, "Authorization")))
        return true;
    add_header(request, "WWW-Authenticate",
               "Basic realm=\"pmcd-web: any name, and the token as the password\"");
    if (strstr(header_of(request, "Accept") ?: "", "text/html")) {
        add_header(request, "Connection", "close");
        send_text(request, HTTP_UNAUTHORIZED, "text/html; charset=utf-8", page_sign_in);
        return false;
    }
    server_refuse(request, HTTP_UNAUTHORIZED,
                  "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN', or as "
                  "the Basic password");
    return false;
}

static void serve_route(struct server *server, struct evhttp_request *request,
                        const struct route *route)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    size_t size = evbuffer_get_length(input);
    AUTO_FREE char *body = size ? mem_strndup((char *)evbuffer_pullup(input, -1), size) : NULL;
    struct call *call;
    struct error error;
    if (strlen(evhttp_request_get_uri(request)) > SERVER_LONGEST_URL)
        server_refuse(request, HTTP_URL_TOO_LONG,
                      "the URL is longer than 8 KiB; send SQL as the body of a POST");
    else if (size > SERVER_LARGEST_BODY)
        server_refuse(request, HTTP_ENTITYTOOLARGE, "the body is larger than 64 KiB; shorten it");
    else if (body && strlen(body) != size)
        server_refuse(request, HTTP_BADREQUEST, "the body has a NUL in it; send it as UTF-8");
    else if (call_parse(route, evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)), body,
                        &call, &error) < 0)
        server_refuse(request, HTTP_BADREQUEST, ERROR_TEXT(&error));
    else
        jobs_add(server, request, call);
}

void server_handle(struct evhttp_request *request, void *argument)
{
    struct server *server = argument;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
    add_usual_headers(request);
    if (!admit(server, request, path))
        return;
    clients_note(server, request, false);
    const struct asset *asset = assets_find(path);
    const struct route *route = route_find(path);
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    bool takes_post = route && (route->parameters & TAKES_SQL);
    if (!asset && !route) {
        const struct route *nearest = route_nearest(path);
        AUTO_FREE char *text = mem_printf("there is no such route; %s%s",
                                          nearest ? "the nearest is " : "'man pmcd-web' lists them",
                                          nearest ? nearest->path : "");
        server_refuse(request, HTTP_NOTFOUND, text);
    } else if (method != EVHTTP_REQ_GET && !(takes_post && method == EVHTTP_REQ_POST)) {
        add_header(request, "Allow", takes_post ? "GET, POST" : "GET");
        server_refuse(request, HTTP_BADMETHOD, "this server only reads; use GET");
    } else if (asset) {
        send_text(request, HTTP_OK, asset->type, asset->text);
    } else {
        serve_route(server, request, route);
    }
}
