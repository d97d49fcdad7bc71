#include "web/clients.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"

enum { LARGEST_INPUT = 256 << 10 };
/* For a whole first request, however it trickles; then to take a reply and send the next. */
static const int64_t first_timeout = 10 * SECOND, later_timeout = 2 * MINUTE;

struct client {
    struct bufferevent *stream; /* a reference, so that we can see when the HTTP layer has let go */
    int64_t deadline;           /* 0 while it waits for a job */
    bool is_known, is_dropped;
};

static void drop(struct client *client)
{
    client->is_dropped = true;
    shutdown(bufferevent_getfd(client->stream), SHUT_RDWR);
    bufferevent_trigger_event(client->stream, BEV_EVENT_READING | BEV_EVENT_ERROR,
                              BEV_TRIG_DEFER_CALLBACKS);
}

static bool is_gone(const struct client *client)
{
    bufferevent_event_cb on_event;
    bufferevent_getcb(client->stream, NULL, NULL, &on_event, NULL);
    return !on_event;
}

static void turn_away(const struct server *server, struct client *client)
{
    static const char reply[] =
        "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\nContent-Type: "
        "application/json\r\n\r\n"
        "{\"error\":\"there are too many connections; try again, or raise --max-connections\"}\n";
    if (!server->tls)
        send(bufferevent_getfd(client->stream), reply, sizeof(reply) - 1,
             MSG_DONTWAIT | MSG_NOSIGNAL);
    drop(client);
}

/* Strangers go first, the oldest of them, so that they cannot keep out those who have the token. */
static void make_room(struct server *server)
{
    size_t count = 0;
    vec_each(client, &server->clients)
        count += !(*client)->is_dropped;
    vec_each(client, &server->clients) {
        if (count > server->settings->most_connections && !(*client)->is_known &&
            !(*client)->is_dropped) {
            turn_away(server, *client);
            count--;
        }
    }
}

void clients_sweep(struct server *server)
{
    int64_t now = clock_monotonic();
    size_t kept = 0;
    vec_each(item, &server->clients) {
        struct client *client = *item;
        if (is_gone(client)) {
            bufferevent_decref(client->stream);
            free(client);
            continue;
        }
        if (client->deadline && now > client->deadline)
            drop(client);
        server->clients.at[kept++] = client;
    }
    server->clients.len = kept;
    make_room(server);
    if (server->listener)
        evconnlistener_enable(server->listener);
    if (kept || server->jobs.len || server->idle.len)
        evtimer_add(server->sweep, &(struct timeval){.tv_usec = 250000});
}

struct bufferevent *clients_accept(struct event_base *base, void *argument)
{
    struct server *server = argument;
    /* Until the sweep. Else it would accept for as long as any are waiting, and serve nobody. */
    evconnlistener_disable(server->listener);
    struct client *client = NEW(struct client);
    client->deadline = clock_monotonic() + first_timeout;
    client->stream = server->tls ? bufferevent_openssl_socket_new(base, -1, SSL_new(server->tls),
                                                                  BUFFEREVENT_SSL_ACCEPTING,
                                                                  BEV_OPT_CLOSE_ON_FREE)
                                 : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    /* Given nothing, the HTTP layer would go on without TLS. */
    if (!client->stream)
        abort();
    bufferevent_setwatermark(client->stream, EV_READ, 0, LARGEST_INPUT);
    bufferevent_incref(client->stream);
    vec_add(&server->clients, client);
    /* Once it has its socket. */
    event_active(server->sweep, EV_TIMEOUT, 0);
    return client->stream;
}

static void resume_accepting(evutil_socket_t unused, short what, void *listener)
{
    (void)unused, (void)what;
    evconnlistener_enable(listener);
}

void clients_pause_accepting(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    log_line("cannot accept a connection: %m; raise the descriptor limit");
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &(struct timeval){.tv_sec = 1});
}

void clients_note(struct server *server, struct evhttp_request *request, bool is_busy)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    vec_each(client, &server->clients) {
        if (connection && (*client)->stream == evhttp_connection_get_bufferevent(connection)) {
            (*client)->is_known = true;
            (*client)->deadline = is_busy ? 0 : clock_monotonic() + later_timeout;
        }
    }
}

size_t clients_unsent(const struct server *server)
{
    size_t bytes = 0;
    vec_each(client, &server->clients)
        bytes += evbuffer_get_length(bufferevent_get_output((*client)->stream));
    return bytes;
}
