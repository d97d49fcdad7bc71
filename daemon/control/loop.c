#include "control/loop.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "control/connection.h"
#include "control/persist.h"
#include "control/reload.h"
#include "control/server.h"
#include "format/open.h"
#include "store/resolve.h"

DEFINE_CLEANUP(struct event_base *, event_base_free)

enum { ACCEPTS_AT_ONCE = 256 };

struct acceptor {
    struct daemon *daemon;
    struct event *listening, *pause_timer;
};

static void on_connect(evutil_socket_t listener, short what, void *argument)
{
    (void)what;
    struct acceptor *acceptor = argument;
    /* Several at once, so that the last of many does not wait for all the others' replies. */
    int fd = 0;
    for (int n = 0; n < ACCEPTS_AT_ONCE && (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         n++)
        server_accept(acceptor->daemon, fd);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
        /* The client stays in the backlog, so the socket would wake us again at once. */
        log_line("cannot accept a client (%m); pausing for a second");
        event_del(acceptor->listening);
        event_add(acceptor->pause_timer, &(struct timeval){.tv_sec = 1});
    }
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    event_add(((struct acceptor *)argument)->listening, NULL);
}

static void on_mail(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    mailbox_run(argument);
}

static void on_signal(evutil_socket_t number, short what, void *argument)
{
    (void)what;
    struct daemon *daemon = argument;
    if (number == SIGHUP) {
        reload_start(daemon);
        return;
    }
    sd_notify(0, "STOPPING=1");
    daemon->was_told_to_end = true;
    server_shut_down(daemon);
}

static void answer_ping(void *argument)
{
    ((struct daemon *)argument)->unanswered_pings--;
}

/* A loop that turns while the collector or the writer hangs is no sign of health. */
static void on_watchdog(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct daemon *daemon = argument;
    if (daemon->unanswered_pings)
        return;
    sd_notify(0, "WATCHDOG=1");
    daemon->unanswered_pings = 2;
    collector_ping(daemon->collector, answer_ping, daemon);
    store_ping(daemon->store, answer_ping, daemon);
}

static bool is_ending(void *argument)
{
    return ((struct daemon *)argument)->is_ending;
}

static void complete_names(void *argument)
{
    struct daemon *daemon = argument;
    struct error error;
    AUTO_DB *db = NULL;
    int result = format_open_reader(daemon->db_path, &db, &error)
                     ?: resolve_pending(&(struct resolver){daemon->store, db, &error, is_ending,
                                                           .context = daemon});
    if (result < 0 && result != -ECANCELED)
        log_line("cannot complete the names that were pending (%s); 'pmcctl resolve' can later",
                 ERROR_TEXT(&error));
}

static void begin_serving(struct acceptor *acceptor, struct event *watchdog)
{
    persist_load(acceptor->daemon);
    event_add(acceptor->listening, NULL);
    uint64_t us;
    if (sd_watchdog_enabled(0, &us) > 0)
        event_add(watchdog,
                  &(struct timeval){(time_t)(us / 4 / 1000000), (suseconds_t)(us / 4 % 1000000)});
    sd_notify(0, "READY=1");
}

int loop_run(struct daemon *daemon, int fd, struct error *error)
{
    CLEANUP(event_base_freep) struct event_base *base = daemon->base = event_base_new();
    if (!base)
        return fail(error, EIO, "cannot set up the event loop" CURE "raise the descriptor limit");
    struct acceptor acceptor = {daemon,
                                event_new(base, fd, EV_READ | EV_PERSIST, on_connect, &acceptor),
                                evtimer_new(base, on_pause_over, &acceptor)};
    struct event *events[] = {
        event_new(base, mailbox_fd(daemon->mailbox), EV_READ | EV_PERSIST, on_mail,
                  daemon->mailbox),
        evsignal_new(base, SIGTERM, on_signal, daemon),
        evsignal_new(base, SIGINT, on_signal, daemon),
        evsignal_new(base, SIGHUP, on_signal, daemon),
    };
    struct event *watchdog = event_new(base, -1, EV_PERSIST, on_watchdog, daemon);
    for (size_t i = 0; i < LENGTH(events); i++)
        event_add(events[i], NULL);
    /* main() held them back, so that none could strike before there was a loop to flush from. */
    sigset_t none;
    sigemptyset(&none);
    sigset_t held;
    pthread_sigmask(SIG_SETMASK, &none, &held);

    if (daemon->is_private)
        server_accept(daemon, fd);
    else
        begin_serving(&acceptor, watchdog);
    if (!daemon->is_private || daemon->connections.len) {
        if (store_has_pending_names(daemon->store))
            daemon_run_job(daemon, complete_names, NULL, daemon);
        event_base_dispatch(base);
    }

    pthread_sigmask(SIG_SETMASK, &held, NULL);
    while (daemon->connections.len)
        connection_close(daemon->connections.at[0]);
    for (size_t i = 0; i < LENGTH(events); i++)
        event_free(events[i]);
    event_free(watchdog);
    event_free(acceptor.listening);
    event_free(acceptor.pause_timer);
    vec_free(&daemon->connections);
    vec_free(&daemon->recordings);
    vec_free(&daemon->readings);
    vec_free(&daemon->waiting_readings);
    return 0;
}
