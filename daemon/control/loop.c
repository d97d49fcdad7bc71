#include "control/loop.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "control/connection.h"

DEFINE_CLEANUP(struct event_base *, event_base_free)

struct door {
    struct daemon *daemon;
    struct event *knock, *reopen;
};

static void on_knock(evutil_socket_t listener, short what, void *argument)
{
    (void)what;
    struct door *door = argument;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        connection_open(door->daemon, fd);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        /* The client stays in the backlog, so the socket would wake us again at once. */
        log_line("cannot accept a client (%m); pausing for a second");
        event_del(door->knock);
        event_add(door->reopen, &(struct timeval){.tv_sec = 1});
    }
}

static void on_reopen(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    event_add(((struct door *)argument)->knock, NULL);
}

static void on_mail(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    mailbox_run(argument);
}

static void on_signal(evutil_socket_t number, short what, void *argument)
{
    (void)number, (void)what;
    sd_notify(0, "STOPPING=1");
    daemon_end(argument);
}

int loop_run(struct daemon *daemon, int fd, struct error *error)
{
    CLEANUP(event_base_freep) struct event_base *base = daemon->base = event_base_new();
    if (!base)
        return fail(error, EIO, "cannot set up the event loop; raise the descriptor limit");
    struct door door = {daemon, event_new(base, fd, EV_READ | EV_PERSIST, on_knock, &door),
                        evtimer_new(base, on_reopen, &door)};
    struct event *events[] = {
        event_new(base, mailbox_fd(daemon->mailbox), EV_READ | EV_PERSIST, on_mail,
                  daemon->mailbox),
        evsignal_new(base, SIGTERM, on_signal, daemon),
        evsignal_new(base, SIGINT, on_signal, daemon),
    };
    for (size_t i = 0; i < LENGTH(events); i++)
        event_add(events[i], NULL);
    /* main() held them back, so that none could strike before there was a loop to flush from. */
    sigset_t none;
    sigemptyset(&none);
    sigset_t held;
    pthread_sigmask(SIG_SETMASK, &none, &held);

    if (daemon->is_private) {
        connection_open(daemon, fd);
    } else {
        event_add(door.knock, NULL);
        sd_notify(0, "READY=1");
    }
    if (!daemon->is_private || daemon->connections.len)
        event_base_dispatch(base);

    pthread_sigmask(SIG_SETMASK, &held, NULL);
    while (daemon->connections.len)
        connection_close(daemon->connections.at[0]);
    for (size_t i = 0; i < LENGTH(events); i++)
        event_free(events[i]);
    event_free(door.knock);
    event_free(door.reopen);
    vec_free(&daemon->connections);
    vec_free(&daemon->recordings);
    vec_free(&daemon->waiting_readings);
    return 0;
}
