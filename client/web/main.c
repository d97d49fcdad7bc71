#include <event2/event.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "db/privilege.h"
#include "query/sample_cache.h"
#include "query/stack_cache.h"
#include "web/clients.h"
#include "web/jobs.h"

enum { BACKLOG = 1024, IDLE_SECONDS = 3600 };

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static int load_tls(struct server *server, struct error *error)
{
    const struct settings *settings = server->settings;
    if (!settings->certificate_path)
        return 0;
    server->tls = SSL_CTX_new(TLS_server_method());
    if (server->tls) /* a key with a password must fail, not ask */
        SSL_CTX_set_default_passwd_cb_userdata(server->tls, "");
    bool has_chain =
        server->tls && SSL_CTX_set_min_proto_version(server->tls, TLS1_2_VERSION) &&
        SSL_CTX_use_certificate_chain_file(server->tls, settings->certificate_path) == 1;
    if (has_chain &&
        SSL_CTX_use_PrivateKey_file(server->tls, settings->key_path, SSL_FILETYPE_PEM) == 1 &&
        SSL_CTX_check_private_key(server->tls) == 1)
        return 0;
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return fail(error, EINVAL, "cannot use %s (%s)" CURE "it must be a readable PEM %s",
                has_chain ? settings->key_path : settings->certificate_path, reason ?: "unknown",
                has_chain ? "key without a password, and the certificate's" : "certificate");
}

static bool is_loopback(const struct sockaddr *address)
{
    return address->sa_family == AF_INET
               ? ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
                     IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* Returns the socket. */
static int open_listener(const struct settings *settings, struct error *error)
{
    const char *text = settings->listen, *colon = strrchr(text, ':');
    bool has_brackets = colon && *text == '[' && colon[-1] == ']';
    AUTO_FREE char *host =
        colon ? mem_strndup(text + has_brackets, colon - text - 2L * has_brackets) : NULL;
    CLEANUP(freeaddrinfop) struct addrinfo *found = NULL;
    uint64_t port;
    if (!colon || !*host || units_parse_number("", colon + 1, 0, UINT16_MAX, &port, error) < 0 ||
        getaddrinfo(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, colon + 1,
                    &(struct addrinfo){.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                       .ai_socktype = SOCK_STREAM},
                    &found) != 0)
        return fail(
            error, EINVAL,
            "--listen wants an address and a port, such as 127.0.0.1:7117 or [::1]:7117, not '%s'",
            text);
    if (!is_loopback(found->ai_addr) && !settings->certificate_path && !settings->allows_plain_http)
        return fail(
            error, EACCES,
            "on %s the token and the profiles would cross the network in the clear" CURE
            "give --tls-cert and --tls-key, or --allow-plain-http behind a proxy that encrypts",
            host);
    AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0)
        return fail(error, errno,
                    "cannot listen on %s: %m" CURE "name another address or port with --listen",
                    text);
    return take_fd(&fd);
}

static int adopt_listener(int fd, struct error *error)
{
    struct sockaddr_storage address = {0};
    if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0 ||
        (address.ss_family != AF_INET && address.ss_family != AF_INET6) ||
        !is_loopback((struct sockaddr *)&address) || evutil_make_socket_nonblocking(fd) < 0)
        return fail(error, EINVAL,
                    "--listen-fd wants a socket that listens on loopback" CURE "use --listen");
    return fd;
}

static void announce(const struct server *server, int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    log_line(address.ss_family == AF_INET6 ? "serving %s on %s://[%s]:%s/"
                                           : "serving %s on %s://%s:%s/",
             server->settings->db_path, server->tls ? "https" : "http", host, port);
}

static void on_signal(evutil_socket_t unused, short what, void *base)
{
    (void)unused, (void)what;
    event_base_loopbreak(base);
}

static void on_sweep(evutil_socket_t unused, short what, void *server)
{
    (void)unused, (void)what;
    clients_sweep(server);
    jobs_start_waiting(server);
}

/* Takes over `fd`. */
static int run(struct server *server, int fd, struct error *error)
{
    struct event_base *base = server->base = event_base_new();
    struct evhttp *http = base ? evhttp_new(base) : NULL;
    struct evhttp_bound_socket *bound = http ? evhttp_accept_socket_with_handle(http, fd) : NULL;
    if (!bound)
        return fail(error, EIO, "cannot set up the event loop" CURE "raise the descriptor limit");
    server->listener = evhttp_bound_socket_get_listener(bound);
    evconnlistener_set_error_cb(server->listener, clients_pause_accepting);
    server->sweep = evtimer_new(base, on_sweep, server);
    evhttp_set_bevcb(http, clients_accept, server);
    evhttp_set_gencb(http, server_handle, server);
    evhttp_set_allowed_methods(http, UINT16_MAX);
    /* The HTTP layer's refusals name no cure, so it gets only what is far beyond the limits. */
    evhttp_set_max_headers_size(http, 2L * SERVER_LONGEST_URL);
    evhttp_set_max_body_size(http, 2L * SERVER_LARGEST_BODY);
    evhttp_set_timeout(http, IDLE_SECONDS); /* clients.c has the limits that matter */
    struct event *signals[] = {evsignal_new(base, SIGTERM, on_signal, base),
                               evsignal_new(base, SIGINT, on_signal, base)};
    for (size_t i = 0; i < LENGTH(signals); i++)
        event_add(signals[i], NULL);
    if (!server->settings->listen_fd)
        announce(server, fd);
    event_base_dispatch(base);

    jobs_cancel_all(server);
    server->listener = NULL;
    evhttp_free(http);
    clients_sweep(server);
    vec_free(&server->clients);
    for (size_t i = 0; i < LENGTH(signals); i++)
        event_free(signals[i]);
    event_free(server->sweep);
    event_base_free(base);
    return 0;
}

static int serve(struct server *server, struct error *error)
{
    const struct settings *settings = server->settings;
    pid_t parent = getppid();
    AUTO_CLOSE int fd = settings->listen_fd ? adopt_listener((int)settings->listen_fd, error)
                                            : open_listener(settings, error);
    TRY(fd);
    TRY(token_load(&server->token, settings->token_path, settings->creates_token, error));
    TRY(load_tls(server, error));
    if (settings->cache_bytes &&
        (!(server->caches.samples = sample_cache_new(settings->cache_bytes)) ||
         !(server->caches.stacks = stack_cache_new(settings->cache_bytes / 4))))
        return fail(error, errno, "cannot set aside memory for the cache: %m" CURE "lower --cache");
    file_raise_limit();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    TRY(db_become_reader(settings->db_path, error));
    /* Only now, since a change of user undoes it. */
    if (settings->listen_fd && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
        return 0;
    if (access(settings->db_path, R_OK) < 0)
        log_line("cannot read %s (%m); requests fail until it is there and readable",
                 settings->db_path);
    return run(server, take_fd(&fd), error);
}

int main(int argc, char **argv)
{
    struct settings settings;
    struct server server = {&settings};
    struct error error;
    int status = settings_parse(&settings, argc, argv, &error) < 0 ? 2 : serve(&server, &error) < 0;
    if (status)
        log_line("%s%s", ERROR_TEXT(&error), status == 2 ? "; see 'pmcd-web --help'" : "");
    SSL_CTX_free(server.tls);
    vec_free(&settings.origins);
    return status;
}
